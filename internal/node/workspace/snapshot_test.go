package workspace

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/storage/disk"
)

var _ = Describe("a snapshot", func() {
	var f *fixture
	var warnings []string
	BeforeEach(func(ctx context.Context) {
		f = newFixture()
		warnings = nil
		f.Warn = func(text string) { warnings = append(warnings, text) }
		f.provision(ctx, f.origin())
		DeferCleanup(f.store.Delete, f.session)
	})

	DescribeTable("names the one path that it leaves out, and has the rest", func(ctx context.Context, script, warning string) {
		f.edit("echo two >a; " + script)
		Expect(f.RecordChanges(ctx, "turn")).To(BeNumerically(">=", 1))
		for _, span := range []Span{{}, {TurnUID: "turn"}} {
			warnings = nil
			Expect(f.changedFiles(ctx, span)).To(ContainElement("a"))
			Expect(warnings).To(HaveExactElements(ContainSubstring(warning)))
		}
	},
		Entry("a file that nobody may read", "touch secret; chmod 0 secret", "secret cannot be read"),
		Entry("a directory that cannot be entered", "mkdir dir; touch dir/b dir/c; chmod 644 dir", "dir cannot be read"),
		Entry("a large file", "truncate -s 2G disk.img", "disk.img is over 100 MiB"),
		Entry("a large file that was added by force", "truncate -s 101M big.log; git add -f big.log", "big.log is over 100 MiB"),
		Entry("a name that git keeps for itself", "mkdir -p x/.GIT; touch x/.GIT/config", "x/.GIT/config is refused"),
		Entry("a file that git cannot convert", "echo 'odd working-tree-encoding=UTF-16' >.gitattributes; echo text | tee odd b c",
			"odd is refused"),
		Entry("a file whose name makes its path too long",
			"long=$(printf %0200d 0); for i in {1..20}; do mkdir $long; cd $long; done; touch $long", "too long"),
		Entry("a file beside the repository", "touch ../notes", "notes is beside the repository"),
	)

	DescribeTable("has, with no warning,", func(ctx context.Context, script string, want ...string) {
		f.edit(script)
		Expect(f.changedFiles(ctx, Span{})).To(ConsistOf(want))
		Expect(warnings).To(BeEmpty())
	},
		Entry("the files beside a pipe that git would wait on", "mkdir sub; touch sub/b; mkfifo -m 400 sub/.gitignore", "sub/b"),
		Entry("a file that has become a pipe", "rm a; mkfifo a", "a"),
		Entry("a file that has become a directory", "rm a; mkdir a; touch a/b", "a", "a/b"),
		Entry("repositories within repositories", "git init -q x; git init -q x/y; git init -q empty; touch x/y/b", "x/y/b"),
		Entry("the files of a repository that cannot be entered", "touch b; chmod 644 . ..", "b"),
	)

	It("counts the files beside the repository, and has a diff of them", func(ctx context.Context) {
		f.edit("touch b; echo note >../notes; echo '!app' >../.gitignore")
		Expect(f.RecordChanges(ctx, "turn")).To(Equal(3))
		var patch strings.Builder
		Expect(f.Diff(ctx, DiffOptions{Repository: Beside, Span: Span{TurnUID: "turn"}}, &patch)).To(Succeed())
		Expect(patch.String()).To(And(ContainSubstring("+note"), Not(ContainSubstring("b/app"))))
	})

	It("lets a push keep what the agent has committed of a path that is left out", func(ctx context.Context) {
		f.edit("echo committed >secret; git add .; git commit -qm secret; chmod 0 secret; touch b")
		Expect(f.Push(ctx, Push{Branch: "work"}, f.serve(func() {}))).Error().NotTo(HaveOccurred())
		Expect(sh(f.dir, "git -C origin.git ls-tree --name-only work")).To(Equal(".gitignore\na\nb\nsecret\n"))
		Expect(warnings).To(HaveExactElements(ContainSubstring("secret cannot be read")))
	})
})

var _ = Describe("Tidy", func() {
	var f *fixture
	BeforeEach(func(ctx context.Context) {
		f = newFixture()
		f.provision(ctx, f.origin())
	})
	turn := func(ctx context.Context, uid, script string) (total int64) {
		GinkgoHelper()
		f.edit(script)
		Expect(f.RecordChanges(ctx, uid)).To(BeNumerically(">", 0))
		total, err := f.Tidy(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(disk.Bytes(ctx, f.private())).To(BeNumerically("<", max(2*disk.Bytes(ctx, f.Dir()), minSnapshotBytes)))
		return total
	}

	It("keeps many small changes to a large file, in little more room than the file", func(ctx context.Context) {
		turn(ctx, "first", "head -c 5M /dev/urandom >large")
		for i := range 4 {
			Expect(turn(ctx, fmt.Sprint("append", i), "echo 1 >>large")).To(BeNumerically("~", 10<<20, 1<<20))
		}
		Expect(f.changedFiles(ctx, Span{TurnUID: "first"})).To(Equal([]string{"large"}))
		Expect(f.changedFiles(ctx, Span{TurnUID: "append2"})).To(Equal([]string{"large"}))
	})

	It("drops a file that is gone, and keeps all that does not need it", func(ctx context.Context) {
		turn(ctx, "first", "head -c 5M /dev/urandom >large; echo note >note")
		turn(ctx, "many", "mkdir many; for i in $(seq 30); do head -c 200K /dev/urandom >many/$i; done")
		turn(ctx, "small", "echo two >a")
		turn(ctx, "other", "echo three >a")
		Expect(turn(ctx, "removal", "rm -rf large many note .git")).To(BeNumerically("<", 1<<20))

		Expect(f.Diff(ctx, DiffOptions{Span: Span{TurnUID: "many"}}, io.Discard)).To(MatchError(ContainSubstring("were dropped")))
		Expect(f.changedFiles(ctx, Span{TurnUID: "first"})).To(Equal([]string{"note"}))
		Expect(f.changedFiles(ctx, Span{TurnUID: "small"})).To(Equal([]string{"a"}))
		Expect(f.changedFiles(ctx, Span{})).To(Equal([]string{"a"}))
		Expect(f.Push(ctx, Push{Branch: "work"}, f.serve(func() {}))).Error().NotTo(HaveOccurred())
	})
})

var _ = DescribeTable("A repository on the node is cloned, changed and pushed", func(ctx context.Context, script, ref string) {
	f := newFixture()
	sh(f.dir, script)
	repository := f.origin()
	repository.Ref = strings.TrimSpace(sh(f.dir, "cd origin; "+ref))
	f.provision(ctx, repository)
	f.edit("echo two >a")
	Expect(f.Push(ctx, Push{Branch: "work"}, f.serve(func() {}))).Error().NotTo(HaveOccurred())
	Expect(sh(f.dir, "git -C origin.git show work:a work^:a")).To(Equal("two\none\n"))
},
	Entry("with SHA-256", sha256Origin, "true"),
	Entry("with SHA-256, at a commit", sha256Origin, "git rev-parse HEAD"),
	Entry("with SHA-256, at another ref", sha256Origin, "git update-ref refs/pull/1/head HEAD; echo refs/pull/1/head"),
	Entry("from a linked work tree", "mv origin main; git -C main worktree add -q ../origin", "true"),
	Entry("from a clone that shares its objects", "mv origin main; git clone -q --shared main origin", "true"),
	Entry("from a checkout whose git directory is elsewhere", "git init -q --separate-git-dir elsewhere origin", "true"),
	Entry("from a shallow clone", "rm -rf origin; git clone -q --depth 1 file://$PWD/origin.git origin", "true"),
)

var _ = It("A repository on the node is cloned whoever owns it", func(ctx context.Context) {
	// Only root could give it away, so git is told to take it for another's.
	bin := GinkgoT().TempDir()
	sh(bin, `printf '#!/bin/sh\ncase " $* " in *" clone "*) export GIT_TEST_ASSUME_DIFFERENT_OWNER=1; esac\nexec %s "$@"' $(which git) >git
		chmod +x git`)
	f := newFixture()
	f.store = NewStore(filepath.Join(f.dir, "data"), []string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	f.provision(ctx, f.origin())
	Expect(f.edit("cat a")).To(Equal("one\n"))
})

const sha256Origin = `rm -rf origin origin.git; git init -q -b main --object-format=sha256 origin; cd origin
	echo one >a; git add .; git commit -qm first; git clone -q --bare . ../origin.git`
