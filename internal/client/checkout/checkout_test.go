package checkout

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/node/workspace"
)

func sh(dir, script string) string {
	GinkgoHelper()
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

var _ = Describe("a checkout", func() {
	const committed = "echo one >a; git add a; git commit -qm first; "
	const conflict = `git checkout -qb other; echo two >a; git commit -qam two; git checkout -q topic; echo three >a; git commit -qam three
		git merge other || true`
	const partialClone = `echo two >a; git commit -qam second; git config uploadpack.allowFilter true; origin=$(mktemp -d); mv .git $origin
		rm a; git clone -q --filter=blob:none -c user.name=a -c user.email=a@localhost file://$origin .; rm -rf $origin`
	var dir string
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		GinkgoT().Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
		GinkgoT().Setenv("XDG_CONFIG_HOME", GinkgoT().TempDir())
		sh(dir, "git init -q -b topic; git config user.name a; git config user.email a@localhost")
	})
	open := func(ctx context.Context) *Checkout {
		c, err := Open(ctx, dir)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(c.Close)
		return c
	}

	DescribeTable("arrives in a workspace, and is left unchanged", func(ctx context.Context, setup, probe, want string) {
		const listGitDir = "find .git -type f -exec cksum {} + | sort"
		sh(dir, setup)
		before := sh(dir, listGitDir)
		var upload bytes.Buffer
		Expect(open(ctx).Pack(ctx, &upload)).To(Succeed())
		Expect(sh(dir, listGitDir)).To(Equal(before))

		w := workspace.NewStore(GinkgoT().TempDir(), []string{"PATH=" + os.Getenv("PATH")}).Workspace("s", workspace.Config{})
		Expect(w.Receive(ctx, "app", &upload)).To(Succeed())
		contents := workspace.Contents{Repositories: []workspace.Repository{{Name: "app", Upload: true}}}
		Expect(w.Provision(ctx, contents, func(string) {})).To(Succeed())
		Expect(sh(filepath.Join(w.Dir(), "app"), probe)).To(Equal(want))
	},
		Entry("with its branch and its uncommitted work", committed+"echo two >a; touch b", "git status -sb", "## topic\n M a\n?? b\n"),
		Entry("with a detached head", committed+"git checkout -q --detach", "git status -sb", "## HEAD (no branch)\n"),
		Entry("with no commit", "touch a", "ls", "a\n"),
		Entry("with a change that git was told to skip", committed+"git update-index --skip-worktree a; echo two >a", "cat a", "two\n"),
		Entry("with its private ignore rules", committed+"echo b >.git/info/exclude; touch b", "ls; git check-ignore b", "a\nb\n"),
		Entry("with a tag of its branch's name", committed+"git tag topic", "git symbolic-ref HEAD", "refs/heads/topic\n"),
		Entry("without a file that git refuses", committed+"mkdir -p x/.GIT; touch b x/.GIT/config", "ls", "a\nb\n"),
		Entry("in the middle of a merge", committed+conflict, "grep -c '^<<<<<<<' a", "1\n"),
		Entry("as a partial clone whose origin is gone", committed+partialClone, "git fsck; git log --format=%s", "second\n"),
		Entry("as such a clone with a commit of its own", committed+partialClone+"; git commit -q --allow-empty -m third",
			"git fsck; git log --format=%s", "third\nsecond\n"),
		Entry("as a sparse checkout", "mkdir in out; touch in/a out/b; git add .; git commit -qm first; git sparse-checkout set in",
			"git status -s; ls", "in\nout\n"),
	)

	It("says what it leaves out", func(ctx context.Context) {
		sh(dir, "echo '*.log' >.gitignore; touch {1..7}.log; git init -q inner")
		Expect(open(ctx).LeftOut).To(Equal([]string{
			"ignored files (1.log, 2.log, 3.log, 4.log, 5.log, 2 more)", "repositories within this one (inner/)",
		}))
	})

	It("is refused if it is no repository", func(ctx context.Context) {
		Expect(Open(ctx, filepath.Join(dir, "missing"))).Error().To(MatchError(ContainSubstring("`git init` makes one")))
	})
})
