package git

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

func sandboxed(dir string) Runner {
	host := confine.NewHost([]string{"PATH=" + os.Getenv("PATH")}, filepath.Join(dir, "data"))
	return Runner{Dir: dir, Spec: sandbox.Spec{Host: host, Own: confine.Paths{Write: []string{dir}}}}
}

func asUser(dir string) Runner {
	return Runner{Dir: dir, AsUser: true, Env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}}
}

var _ = DescribeTableSubtree("a Runner", func(newRunner func(dir string) Runner) {
	var r Runner
	BeforeEach(func(ctx context.Context) {
		r = newRunner(GinkgoT().TempDir())
		Expect(r.Run(ctx, "init", "--quiet")).To(Succeed())
	})

	It("passes lists of odd names both ways, and finds submodules", func(ctx context.Context) {
		blob, err := r.WithInput("content").Object(ctx, "hash-object", "-w", "--stdin")
		Expect(err).NotTo(HaveOccurred())
		entries := []string{"100644 " + blob + "\ta\nb", "160000 " + blob + "\tsub module"}
		Expect(r.WithInputList(entries).Run(ctx, "update-index", "-z", "--index-info")).To(Succeed())
		tree, err := r.Object(ctx, "write-tree")
		Expect(err).NotTo(HaveOccurred())
		Expect(r.ChangedFiles(ctx, EmptyTree, tree)).To(Equal([]string{"a\nb", "sub module"}))
		Expect(r.Submodules(ctx)).To(Equal([]string{"sub module"}))
	})

	It("reports a failure in git's words, without secrets", func(ctx context.Context) {
		r.Secrets = []string{"dummy-password"}
		Expect(r.Run(ctx, "cat-file", "-t", "dummy-password")).
			To(MatchError(MatchRegexp(`^git cat-file: exit status 128: .*\[redacted\]$`)))
	})

	It("takes no other output for an object id", func(ctx context.Context) {
		Expect(r.Object(ctx, "version")).Error().To(MatchError("git version printed no object id"))
	})

	It("overrides the repository's hooks", func(ctx context.Context) {
		Expect(r.Run(ctx, "config", "core.hooksPath", "hooks")).To(Succeed())
		Expect(r.Text(ctx, "config", "core.hooksPath")).To(Equal(os.DevNull))
	})
},
	Entry("in a sandbox", sandboxed),
	Entry("as the user", asUser),
)

var _ = It("the zero Runner runs nothing", func(ctx context.Context) {
	Expect(Runner{}.Run(ctx, "version")).To(MatchError(exec.ErrNotFound))
})
