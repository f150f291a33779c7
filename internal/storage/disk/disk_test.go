package disk

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The size of a directory", func() {
	var dir string
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		Expect(os.Mkdir(filepath.Join(dir, "sub"), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, "a"), make([]byte, 3), 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(dir, "sub", "b"), make([]byte, 4), 0o600)).To(Succeed())
		Expect(os.Symlink("a", filepath.Join(dir, "link"))).To(Succeed())
	})

	It("counts regular files, and no links", func() {
		Expect(Bytes(dir)).To(BeEquivalentTo(7))
	})

	It("is unknown to a Meter until its first walk has ended", func() {
		meter := &Meter{Dir: dir}
		_, known := meter.Bytes()
		Expect(known).To(BeFalse())
		Eventually(func(g Gomega) {
			bytes, known := meter.Bytes()
			g.Expect(known).To(BeTrue())
			g.Expect(bytes).To(BeEquivalentTo(7))
		}).Should(Succeed())
	})
})
