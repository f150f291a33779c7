package workspace

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Store", func() {
	It("removes the scratch directories of an earlier node agent, and none of its own", func() {
		dir := GinkgoT().TempDir()
		stale, err := NewStore(dir, nil).Workspace("s", Config{}).scratchDir()
		Expect(err).NotTo(HaveOccurred())
		w := NewStore(dir, nil).Workspace("s", Config{})
		inUse, err := w.scratchDir()
		Expect(err).NotTo(HaveOccurred())
		Expect(w.scratchDir()).NotTo(Equal(inUse))
		Expect(inUse).To(BeADirectory())
		Expect(stale).NotTo(BeAnExistingFile())
	})

	It("deletes read-only directories, and nothing that a link points at", func() {
		store := NewStore(GinkgoT().TempDir(), nil)
		outside := GinkgoT().TempDir()
		precious := filepath.Join(outside, "precious")
		locked := filepath.Join(store.Dir("s"), "locked")
		Expect(os.WriteFile(precious, nil, 0o600)).To(Succeed())
		Expect(os.MkdirAll(filepath.Join(locked, "inner"), 0o700)).To(Succeed())
		Expect(os.Symlink(outside, filepath.Join(locked, "link"))).To(Succeed())
		Expect(os.Chmod(locked, 0)).To(Succeed())

		Expect(store.Delete("s")).To(Succeed())
		Expect(store.Dir("s")).NotTo(BeAnExistingFile())
		Expect(precious).To(BeAnExistingFile())
		Expect(store.Delete("s")).To(Succeed())
	})
})
