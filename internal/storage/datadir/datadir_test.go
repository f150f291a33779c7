package datadir

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("Resolve", func(path, stateHome, expected string) {
	GinkgoT().Setenv("HOME", "/home/user")
	GinkgoT().Setenv("XDG_STATE_HOME", stateHome)
	Expect(Resolve(path)).To(BeEquivalentTo(expected))
},
	Entry("prefers the path", "/data", "/state", "/data"),
	Entry("uses XDG_STATE_HOME", "", "/state", "/state/piloop"),
	Entry("ignores a relative XDG_STATE_HOME", "", "state", "/home/user/.local/state/piloop"))

var _ = Describe("A data directory", func() {
	var dir Dir
	BeforeEach(func() {
		dir = Dir(filepath.Join(GinkgoT().TempDir(), "data"))
		Expect(dir.Create()).To(Succeed())
	})

	It("has one server at a time", func(ctx context.Context) {
		Expect(dir.InUse()).To(BeFalse())
		lock, err := dir.Own(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(dir.InUse()).To(BeTrue())
		Expect(dir.Own(ctx)).Error().To(MatchError(ErrInUse))
		Expect(lock.Close()).To(Succeed())
		Expect(dir.InUse()).To(BeFalse())
	})

	It("cannot be a directory that users share", func() {
		Expect(os.Chmod(string(dir), 0o777|os.ModeSticky)).To(Succeed())
		Expect(dir.Create()).To(MatchError(ContainSubstring("shared with other users")))
	})

	It("is recognised by its kubeconfig once a server has run there", func() {
		_, found := Of(dir.Kubeconfig())
		Expect(found).To(BeFalse())
		Expect(os.WriteFile(dir.State(), nil, 0o600)).To(Succeed())
		owner, found := Of(dir.Kubeconfig())
		Expect(found).To(BeTrue())
		Expect(owner).To(Equal(dir))
	})
})
