package workspace

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

var _ = Describe("Provision", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })

	DescribeTable("checks out", func(ctx context.Context, printRef, want string) {
		sh(f.dir, `cd origin; git tag v1; git update-ref refs/pull/1/head HEAD; echo two >a; git commit -qam second`)
		repository := f.origin()
		repository.Ref = strings.TrimSpace(sh(repository.URL, printRef))
		f.provision(ctx, repository)
		Expect(f.edit("cat a")).To(Equal(want))
		Expect(f.Checkout("")).To(HaveField("Commit", strings.TrimSpace(f.edit("git rev-parse HEAD"))))
	},
		Entry("the default branch", "true", "two\n"),
		Entry("a tag", "echo refs/tags/v1", "one\n"),
		Entry("a commit", "git rev-parse v1", "one\n"),
		Entry("another ref", "echo refs/pull/1/head", "one\n"),
	)

	DescribeTable("fails with a remedy", func(ctx context.Context, change func(*Contents), words string) {
		contents := Contents{Repositories: []Repository{f.origin()}}
		change(&contents)
		Expect(f.Provision(ctx, contents, func(string) {})).To(MatchError(ContainSubstring(words)))
		Expect(f.store.Layout(f.session)).To(BeNil())
	},
		Entry("for a path outside the roots", func(*Contents) { f.HostRoots = nil }, "hostPathRoots"),
		Entry("for a short commit id", func(c *Contents) { c.Repositories[0].Ref = "abcdef1" }, "all 40 digits"),
		Entry("for a missing password", func(c *Contents) { c.Repositories[0].URL = f.serve(func() {}).URL }, "secretName"),
		Entry("for a failing set-up", func(c *Contents) { c.Setup = "echo broken; false; true" }, "exit status 1:\nbroken"),
	)

	It("does not count files and the set-up as the agent's work", func(ctx context.Context) {
		contents := Contents{
			Repositories: []Repository{f.origin()},
			Files:        []File{{Path: "app/bin/run", Content: "#!/bin/sh\ntouch built\n", Executable: true}},
			Setup:        "bin/run",
		}
		Expect(f.Provision(ctx, contents, func(string) {})).To(Succeed())
		Expect(f.edit("ls")).To(ContainSubstring("built"))
		Expect(f.changedFiles(ctx, Span{})).To(BeEmpty())
	})

	DescribeTable("takes no upload", func(ctx context.Context, body, words string) {
		err := f.Receive(ctx, "app", strings.NewReader(body))
		Expect(err).To(And(MatchError(ErrBadRequest), MatchError(ContainSubstring(words))))
		Expect(f.Uploaded("app")).To(BeFalse())
	},
		Entry("that is empty", "", "one line of JSON"),
		Entry("without a header", "PACK\n", "one line of JSON"),
		Entry("with an option for an id", `{"tree":"--help"}`+"\n", "whole object ids"),
	)
})

var _ = Describe("a provisioned workspace", func() {
	var f *fixture
	BeforeEach(func(ctx context.Context) {
		f = newFixture()
		f.provision(ctx, f.origin())
	})

	DescribeTable("has in its diff", func(ctx context.Context, script string, want ...string) {
		f.edit(script)
		Expect(f.changedFiles(ctx, Span{})).To(ConsistOf(want))
	},
		Entry("edits and new files, but no ignored ones", "echo two >a; touch b c.log", "a", "b"),
		Entry("committed work", "git mv a b; git commit -qm moved", "a", "b"),
		Entry("work whose git directory is gone", "rm -rf .git; touch b", "b"),
		Entry("an ignored file that was added by force", "touch c.log; git add -f c.log", "c.log"),
		Entry("the files of a nested repository", "git init -q inner; touch inner/b", "inner/b"),
		Entry("no deletion of a file that is newly ignored", "echo a >>.gitignore; git rm -q --cached a", ".gitignore"),
		Entry("the removal of the repository", "cd ..; rm -rf app", ".gitignore", "a"),
	)

	It("keeps each Turn's changes apart, also if it records them twice", func(ctx context.Context) {
		f.edit("touch b c")
		Expect(f.RecordChanges(ctx, "first")).To(Equal(2))
		Expect(f.RecordChanges(ctx, "first")).To(Equal(2))
		f.edit("touch d")
		Expect(f.changedFiles(ctx, Span{TurnUID: "first"})).To(Equal([]string{"b", "c"}))
		Expect(f.changedFiles(ctx, Span{TurnUID: "second", Running: true})).To(Equal([]string{"d"}))
	})

	It("pushes over its own earlier push, but over nobody else's commits", func(ctx context.Context) {
		remote := f.serve(func() {})
		push := func(content string) error {
			f.edit("echo " + content + " >a")
			_, err := f.Push(ctx, Push{Branch: "work"}, remote)
			return err
		}
		Expect(push("two")).To(Succeed())
		Expect(push("three")).To(Succeed())
		Expect(sh(f.dir, "git -C origin.git show work:a")).To(Equal("three\n"))
		sh(f.dir, "cd origin; git commit -q --allow-empty -m other; git push -qf ../origin.git HEAD:work")
		Expect(push("four")).To(MatchError(ContainSubstring("push to another")))
		Expect(f.Push(ctx, Push{Branch: "a..b"}, remote)).Error().To(MatchError(ErrBadRequest))
	})

	It("gives a child a copy, and takes back only the child's changes", func(ctx context.Context) {
		f.edit("echo two >a")
		child := f.store.Workspace("child", Config{})
		Expect(child.ProvisionCopy(ctx, f.session)).To(Succeed())
		sh(child.Dir(), "echo three >>app/a; touch notes")
		patches, err := child.ExportPatches(ctx, f.Workspace, "job")
		Expect(err).NotTo(HaveOccurred())
		Expect(patches).To(Equal([]Patch{
			{Path: ".piloop/job.app.patch", Repository: "app", Files: 1}, {Path: ".piloop/job.patch", Files: 1},
		}))
		Expect(sh(f.Dir(), patches[0].Command()+"; cat app/a")).To(Equal("two\nthree\n"))
	})

	It("lets a read-only child read its files, and write none", func(ctx context.Context) {
		Expect(f.store.Workspace("child", Config{}).ProvisionShared(Shared{Owner: f.session, ReadOnly: true})).To(Succeed())
		child, layout, err := f.store.Open("child", Config{})
		Expect(err).NotTo(HaveOccurred())
		Expect(child.RunScript(ctx, layout, "grep one a", time.Minute, io.Discard)).To(Succeed())
		Expect(child.RunScript(ctx, layout, "touch b", time.Minute, io.Discard)).To(Equal(&sandbox.ExitError{Exit: sandbox.Exit{Code: 1}}))
	})

	Describe("PrepareTurn", func() {
		skill := func(name string) Skill {
			return Skill{Name: name, Files: map[string][]byte{"SKILL.md": []byte("---\nname: review\ndescription: Reviews.\n---\n")}}
		}

		It("adds the directories, the instructions, the skills and the sandbox", func() {
			f.edit("echo 'Run the tests.' >AGENTS.md")
			turn, err := f.store.PrepareTurn(engine.Turn{Session: f.session}, Config{Env: []string{"A=1"}}, []Skill{skill("one")})
			Expect(err).NotTo(HaveOccurred())
			skillDir := f.private("skills", "one")
			Expect(turn.WorkDir).To(Equal(f.Dir()))
			Expect(turn.Project).To(ContainSubstring("Run the tests."))
			Expect(turn.Skills).To(Equal([]engine.Skill{{Name: "review", Description: "Reviews.", Dir: skillDir}}))
			Expect(turn.Sandbox.Confinement).To(Equal(sandbox.Required))
			Expect(turn.Sandbox.Own.Read).To(ContainElement(skillDir))
			Expect(turn.Sandbox.Own.Write).To(ConsistOf(f.Dir(), f.private("home"), f.tempDir()))
			Expect(turn.Sandbox.Env).To(ContainElements("A=1", "HOME="+f.private("home")))
		})

		DescribeTable("returns a problem for", func(skills func() []Skill, words string) {
			_, err := f.store.PrepareTurn(engine.Turn{Session: f.session}, Config{}, skills())
			Expect(problem.Is(err, reason.InvalidConfiguration)).To(BeTrue(), "%v", err)
			Expect(err).To(MatchError(ContainSubstring(words)))
		},
			Entry("two skills with one name", func() []Skill { return []Skill{skill("one"), skill("two")} }, `as skill "one" does`),
			Entry("a skill without its file", func() []Skill { return []Skill{{Name: "one", Path: "app"}} }, "SKILL.md"),
			Entry("a skill outside the roots", func() []Skill {
				return []Skill{{Name: "one", HostPath: filepath.Join(f.dir, "origin")}}
			}, "hostPathRoots"),
		)
	})
})
