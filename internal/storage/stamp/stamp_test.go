package stamp

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func same(stamp string) OmegaMatcher      { return Equal(stamp) }
func different(stamp string) OmegaMatcher { return Not(Equal(stamp)) }

func read(path string) error {
	_, err := os.ReadFile(path)
	return err
}

func overwrite(path string) error { return os.WriteFile(path, []byte("longer text"), 0o600) }

func replace(path string) error {
	if err := os.WriteFile(path+".new", []byte("text"), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

var _ = DescribeTable("The stamps of a file", func(change func(string) error, identityAfter, contentAfter func(string) OmegaMatcher) {
	path := filepath.Join(GinkgoT().TempDir(), "file")
	Expect(os.WriteFile(path, []byte("text"), 0o600)).To(Succeed())
	identity := Identity(path)
	content := Content(path)

	Expect(change(path)).To(Succeed())
	Expect(Identity(path)).To(identityAfter(identity))
	Expect(Content(path)).To(contentAfter(content))
},
	Entry("that is read", read, same, same),
	Entry("that is written to", overwrite, same, different),
	Entry("that is replaced", replace, different, different),
	Entry("that is removed", os.Remove, different, different))
