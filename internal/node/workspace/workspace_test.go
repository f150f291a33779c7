package workspace

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Store", func() {
	It("deletes read-only directories, and nothing that a link points at", func() {
		store, outside := NewStore(GinkgoT().TempDir(), nil), GinkgoT().TempDir()
		precious, locked := filepath.Join(outside, "precious"), filepath.Join(store.Dir("s"), "locked")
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
