package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/gitserver"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

func (c *cluster) sessionOf(repositories ...v1alpha1.Repository) *v1alpha1.Session {
	return c.sessionWith(v1alpha1.SessionSpec{Workspace: v1alpha1.Workspace{Repositories: repositories}})
}

const fingerprint = `find . -type f -not -path './.git/objects/*' -printf '%p %m %T@ ' -exec cksum {} ';' | sort
	find .git/objects -type f | sort`

var _ = everywhere("piloop run --repo", func() {
	It("takes a failing test and uncommitted edits through run, diff and git apply", func() {
		original := newCheckout(`
			printf 'add() { echo $(($1 - $2)); }\n' >lib.sh; printf '. ./lib.sh\n' >test.sh; echo old >obsolete; echo 'Be brief.' >AGENTS.md
			printf 'a\r\nb\r\n' >dos.txt; printf '*.log\n' >.gitignore; git add .; git commit -qm first
			echo '[ $(add 2 3) = 5 ]' >>test.sh; echo staged >staged; git add staged
			echo draft >'un tracked é'; echo private >debug.log; git init -q vendored`)
		Expect(fails(shell(original, "sh test.sh"))).To(BeEmpty())
		before := sh(original, fingerprint)
		name := unique("session")

		look := does("cd app; git status --short; git log --format=%s; git branch --show-current; ls")
		run := finish(start(
			shell(original, fmt.Sprintf(`$PILOOP run -o text --repo . --session %s --verify 'echo checking; sh test.sh' %s`, name, look))))
		Expect(run.ExitCode()).To(Equal(1))
		Expect(stdout(run)).To(have.Words("● verify", "checking", "verification_failed"))
		Expect(stderr(run)).To(have.Words("Left out: ignored files (debug.log)", "repositories within this one (vendored/)"))
		Expect(model.Requests(look)[1].Body).
			To(And(have.Words(" M test.sh", "?? staged", `first\nmain`, "Be brief."), Not(ContainSubstring("debug.log"))))

		fix := does(`cd app; sed -i 's/ - / + /' lib.sh; git rm -q obsolete; git commit -qam fix
			printf '\0\1\377' >logo.bin; printf 'c\r\n' >>dos.txt; chmod +x test.sh; ln -s lib.sh link; echo more >>'un tracked é'
			echo kept >forced.log; git add -f forced.log; echo noise >other.log; git init -q made; echo inner >made/file`)
		Expect(sh(original, fmt.Sprintf(`$PILOOP run --continue --verify 'sh test.sh' %s 2>&1`, fix))).
			To(ContainSubstring("Files changed: 9."))
		last := shared.run(rig.NewSession(name), does("echo last >app/last; rm -rf app/.git"))
		Expect(last.Status.FilesChanged).To(HaveValue(BeEquivalentTo(1)))
		Expect(sh(original, "$PILOOP diff turn/"+last.Name+" | git apply --numstat")).To(Equal("1\t0\tlast"))
		Expect(sh(original, fingerprint)).To(Equal(before))

		sh(original,
			"$PILOOP diff session/"+name+" | git apply --whitespace=nowarn; ./test.sh; test ! -e obsolete -a ! -e other.log -a -L link")
		for file, content := range map[string]string{
			"logo.bin": "\x00\x01\xff", "dos.txt": "a\r\nb\r\nc\r\n", "un tracked é": "draft\nmore\n",
			"forced.log": "kept\n", "made/file": "inner\n", "AGENTS.md": "Be brief.\n",
		} {
			Expect(read(original, file)).To(Equal(content))
		}

		fork := shared.fork(name, "")
		Expect(shared.run(fork, does("echo forked >app/forked")).Status.FilesChanged).To(HaveValue(BeEquivalentTo(1)))
		Expect(succeeds(shared.Command("diff", "session/"+fork.Name))).To(have.Words("b/lib.sh", "b/forked"))
	})
})

var _ = onBuiltin("piloop run --repo", func() {
	DescribeTable("takes a checkout", func(script, want string) {
		prompt := does("cd app; cat file; git log --format=%s 2>/dev/null | wc -l; git remote get-url origin")
		Expect(sh(newCheckout("echo content >file; "+script), "mkdir -p deep; cd deep; $PILOOP run -o text --repo . "+prompt)).
			To(MatchRegexp(want))
	},
		Entry("without commits", "", `content\s+│ 0`),
		Entry("that is shallow and detached, without the credential in its origin",
			`git add .; git commit -qm 1; git commit -qm 2 --allow-empty
			mv .git ../full; git clone -q --depth 1 --bare file://$PWD/../full .git
			git config core.bare false; git reset -q; git checkout -q --detach
			git remote set-url origin https://user:dummy@git.invalid/app.git`,
			`content\s+│ 1\s+│ https://git.invalid/app.git`),
	)

	It("gives a patch that applies, whatever the user hides from git and the agent comes to ignore", func() {
		original, name := newCheckout(`echo 1 >hidden; echo mine >.env; git add .; git commit -qm first
			git update-index --assume-unchanged hidden; echo 2 >hidden
			git config core.excludesFile $PWD/../global; echo venv >../global; mkdir -p .git/info; echo notes >>.git/info/exclude
			echo mine | tee venv notes`), unique("session")
		sh(original, "$PILOOP run --repo . --session "+name+" "+
			does("cd app; echo 3 >>hidden; echo agents | tee venv notes built locked; chmod 0 locked"))
		shared.output(rig.NewSession(name), "cd app; printf 'built\\n.env\\n' >.gitignore; git rm -q --cached .env")
		Expect(sh(original, "($PILOOP diff session/"+name+" | git apply) 2>&1")).
			To(Equal("Warning: locked cannot be read, so changes to it are left out"))
		Expect(sh(original, "cat hidden .env venv notes; ls")).To(Equal("2\n3\nmine\nmine\nmine\nhidden\nnotes\nvenv"))
	})

	It("names a submodule in which the agent has worked", func() {
		original, name := newCheckout(`touch .gitmodules; git add .; git update-index --add --cacheinfo 160000,$(printf %040d 1),lib
			git commit -qm first; mkdir lib`), unique("session")
		Expect(sh(original, "$PILOOP run --repo . --session "+name+" "+does("cd app/lib; git init -q; touch new")+" 2>&1")).
			To(ContainSubstring("submodules (lib)"))
		Expect(sh(original, "$PILOOP diff session/"+name+" 2>&1")).To(have.Words("submodule app/lib", "piloop cp"))
	})

	It("names a directory that is no checkout", func() {
		Expect(fails(shared.Command("run", "--repo", GinkgoT().TempDir(), "Hello."))).To(have.Words("git init", "not a git repository"))
	})
})

var _ = Describe("a cloned repository", Ordered, ContinueOnFailure, func() {
	var c *cluster
	var server *gitserver.Server
	var root, firstCommit string
	var exposed atomic.Bool
	var app v1alpha1.Repository
	BeforeAll(func() {
		root = GinkgoT().TempDir()
		firstCommit = sh(newCheckout(
			`echo 1 >file; echo 'Mind the claws.' >CLAUDE.md; git add .; git commit -qm one; git tag v1; git rev-parse HEAD >../first
			echo 2 >file; git commit -qam two; git checkout -qb side; touch .gitmodules; echo '*.bin filter=lfs' >.gitattributes
			git add .; git commit -qm side
			git checkout -q main; git clone -q --bare . `+root+`/app.git`), "cat ../first")
		var err error
		server, err = gitserver.Start(root, func() {
			commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, path := range commands {
				if command, _ := os.ReadFile(path); strings.Contains(string(command), gitserver.Password) {
					exposed.Store(true)
				}
			}
		})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(server.Close)
		authorities := filepath.Join(GinkgoT().TempDir(), "ca.pem")
		write(authorities, server.Certificate)
		c = up(newHost("SSL_CERT_FILE="+authorities, withoutPi()), append(modelFlags(), "--engine=builtin")...)
		app = v1alpha1.Repository{Name: "app", URL: server.HTTPS + "/app.git",
			SecretName: c.secret("default", "https", map[string]string{"password": gitserver.Password + "\n"})}
	})

	It("is at a branch, a tag or a commit, to a depth, with no credential left behind", func() {
		at := func(name, ref string, depth int32) v1alpha1.Repository {
			return v1alpha1.Repository{Name: name, URL: app.URL, SecretName: app.SecretName, Ref: ref, Depth: depth}
		}
		session := c.sessionOf(app, at("branch", "side", 1), at("tag", "v1", 0), at("commit", firstCommit, 0))
		Expect(
			c.output(session, `for d in app branch tag commit; do echo $(git -C $d log --format=%s); done; env; grep -rs dummy-git . ~`)).
			To(And(HavePrefix("two one\nside\none\none\n"), Not(ContainSubstring(gitserver.Password))))
		Expect(c.nextRequestBody(session)).To(have.Words("Mind the claws.", "./branch", "Not checked out: submodules, Git LFS content"))
		Eventually(c.current(session)).Should(HaveField("Status.Repositories", ContainElements(
			v1alpha1.RepositoryStatus{Name: "tag", Commit: firstCommit}, HaveField("Missing", []string{"submodules", "Git LFS content"}))))
		Expect(exposed.Load()).To(BeFalse())
		Expect(filesHolding(filepath.Join(c.DataDir(), "sessions"), gitserver.Password)).To(BeEmpty())

		Expect(fails(c.Command("diff", "session/"+session.Name))).To(have.Words("--repository", "app, branch, tag, commit"))
		Expect(fails(kubectl(c.Host, "", "patch", "session", session.Name, "--type=json", "-p",
			`[{"op":"replace","path":"/spec/workspace/repositories/1/ref","value":"main"}]`))).
			To(ContainSubstring("only url and secretName"))
	})

	It("gets its files, its set-up and an identity, none of which counts as the agent's work", func() {
		session := c.sessionWith(
			v1alpha1.SessionSpec{Env: []v1alpha1.NamedValue{{Name: "GREETING", Value: "hello"}}, Workspace: v1alpha1.Workspace{
				Repositories: []v1alpha1.Repository{app},
				Files:        []v1alpha1.File{{Path: "app/bin/greet", Content: "#!/bin/sh\necho $GREETING\n", Executable: true}},
				Setup:        "bin/greet >>greeted\r\ntouch ~/ready\r\n",
			}})
		Expect(c.output(session, "cd app; cat greeted; ls ~; git commit -q --allow-empty -m mine; git log -1 --format='%an <%ae>'")).
			To(Equal("hello\nready\npiloop <piloop@localhost>\n"))
		Expect(c.output(session, "cat app/greeted")).To(Equal("hello\n"))
		Expect(succeeds(c.Command("diff", "session/"+session.Name))).To(BeEmpty())
	})

	It("names the cause of a failure, and is retried until that is gone", func() {
		repository := v1alpha1.Repository{Name: "app", URL: server.HTTPS + "/later.git", SecretName: "later"}
		turn := c.send(c.sessionOf(repository), script())
		c.await(turn, have.Waiting(reason.SecretNotFound, `"later"`))
		c.secret("default", "later", map[string]string{"password": gitserver.Password})
		c.await(turn, have.Waiting(reason.WorkspaceFailed, "later.git", "not found"))
		sh(root, "git clone -q --bare app.git draft.git; mv draft.git later.git")
		Expect(c.finished(turn.Name)).To(have.Succeeded())

		Expect(fails(c.Command("run", "--repo", app.URL, script()))).To(have.Words("workspace_failed", "secretName"))
		failing := c.sessionWith(v1alpha1.SessionSpec{Workspace: v1alpha1.Workspace{Setup: "echo no compiler\nfalse\ntrue"}})
		Eventually(c.current(failing)).
			Should(have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspaceFailed, "setup", "exit status 1", "no compiler"))
	})

	It("shows progress while it is slow", func() {
		session := c.sessionWith(v1alpha1.SessionSpec{Workspace: v1alpha1.Workspace{Setup: "until [ -e go ]; do sleep 0.1; done"}})
		run := start(c.Command("run", "--session", session.Name, script()))
		Eventually(run.Err.Contents).Should(have.Words("workspace_pending", "set-up command is running"))
		write(filepath.Join(c.DataDir(), "workspaces", session.ID(), "go"), "")
		Expect(finish(run).ExitCode()).To(BeZero())
	})

	It("comes from the node's own disk only under a root that Settings allow", func() {
		outside := newCheckout("git commit -q --allow-empty -m private")
		Expect(os.Symlink(outside, filepath.Join(root, "link"))).To(Succeed())
		session := c.sessionOf(v1alpha1.Repository{Name: "app", URL: root + "/app.git"})
		linked := c.sessionOf(v1alpha1.Repository{Name: "app", URL: "file://" + root + "/link"})
		refused := have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspaceFailed, "hostPathRoots")
		Eventually(c.current(session)).Should(refused)
		c.kubectl("patch", "settings", "default", "--type=merge", "-p", `{"spec":{"sandbox":{"hostPathRoots":["`+root+`"]}}}`)
		Expect(c.output(session, "cat app/file; find app/.git -type f -links +2; ls "+root+" 2>&1")).
			To(And(HavePrefix("2\nls:"), ContainSubstring("Permission denied")))
		Eventually(c.current(linked)).Should(refused)
	})

	It("is pushed with a credential that the agent's hooks and configuration never see", func() {
		app.Depth = 1
		session := c.sessionOf(app)
		branch := unique("work")
		c.output(session, `cd app; echo 3 >file; git commit -qam three; echo new >new
			printf '#!/bin/sh\nenv >>%s/loot; exit 1\n' $PWD/.. >../spy; chmod +x ../spy; mkdir -p .git/hooks
			for hook in pre-push post-index-change reference-transaction; do cp ../spy .git/hooks/$hook; done
			echo '* filter=spy diff=spy' >.gitattributes
			for key in core.fsmonitor core.sshCommand core.askPass credential.helper filter.spy.clean diff.spy.command diff.external
			do git config $key $PWD/../spy; done
			git config url.https://git.invalid/.insteadOf `+server.HTTPS)
		Expect(succeeds(c.Command("diff", "session/"+session.Name))).To(ContainSubstring("+new"))
		push := func(branch string) *exec.Cmd {
			return c.Command("push", "session/"+session.Name, "--branch", branch, "-m", "The rest")
		}
		Expect(succeeds(push(branch))).To(have.Words("Pushed", branch))
		remote := filepath.Join(root, "app.git")
		Expect(sh(remote, "git log --format=%s "+branch+"; git show "+branch+":new")).To(Equal("The rest\nthree\ntwo\none\nnew"))
		Expect(filepath.Join(c.DataDir(), "workspaces", session.ID(), "loot")).NotTo(BeAnExistingFile())
		Expect(exposed.Load()).To(BeFalse())

		c.output(session, "echo newer >app/new")
		succeeds(push(branch))
		Expect(sh(remote, "git show "+branch+":new")).To(Equal("newer"))
		sh(remote, "git branch -f "+branch+" side")
		Expect(fails(push(branch))).To(ContainSubstring("push to another"))
		Expect(fails(push("a..b"))).To(ContainSubstring("not a name"))
	})

	It("is pushed with nothing that is not the agent's work", func() {
		session := c.sessionWith(v1alpha1.SessionSpec{
			Workspace: v1alpha1.Workspace{Repositories: []v1alpha1.Repository{app}, Setup: "echo token >.npmrc; echo local >file"},
		})
		c.output(session, "cd app; echo work >new; echo object >built")
		c.output(session, "cd app; printf 'built\\nCLAUDE.md\\n' >.gitignore; git rm -q --cached CLAUDE.md")
		Expect(stderr(finish(start(c.Command("push", "session/"+session.Name, "--branch", "only-work"))))).
			To(have.Words("Warning: .npmrc", "Warning: file"))
		Expect(sh(filepath.Join(root, "app.git"), "git diff --name-status main only-work")).To(Equal("A\t.gitignore\nD\tCLAUDE.md\nA\tnew"))
	})

	It("is cloned and pushed over SSH, from a host that it knows", func() {
		key := strings.ReplaceAll(strings.TrimSpace(server.PrivateKey), "\n", "\r\n")
		repository := v1alpha1.Repository{Name: "app", URL: server.SSH + "/app.git",
			SecretName: c.secret("default", "stranger", map[string]string{"ssh-privatekey": key})}
		session := c.sessionOf(repository)
		Eventually(c.current(session)).
			Should(have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspaceFailed, "Host key verification failed", "known_hosts"))
		c.secret("default", "ssh", map[string]string{"ssh-privatekey": key, "known_hosts": server.KnownHosts})
		c.kubectl("patch", "session", session.Name, "--type=json", "-p",
			`[{"op":"replace","path":"/spec/workspace/repositories/0/secretName","value":"ssh"}]`)

		c.output(session, "cd app; echo ssh >file; git commit -qam ssh")
		succeeds(c.Command("push", "session/"+session.Name, "--branch", "over-ssh"))
		Expect(sh(filepath.Join(root, "app.git"), "git log --format=%s over-ssh")).To(Equal("ssh\ntwo\none"))
		Expect(filesHolding(filepath.Join(c.DataDir(), "sessions"), "PRIVATE KEY")).To(BeEmpty())
	})
})

var _ = everywhere("a Session without repositories", func() {
	It("has a diff too, and files to fetch, but none through a link that leads out", func() {
		session := shared.newSession()
		home := GinkgoT().TempDir()
		turn := shared.run(session, does(`mkdir -p out/sub; echo report >out/report; echo deep >out/sub/deep; chmod +x out/report
			mkfifo out/pipe; ln -s ../report out/sub/near; ln -s .. out/sub/up; ln -s sub/up/.. out/round
			ln -s `+shared.Kubeconfig()+` out/far; ln -s `+shared.DataDir()+` data`))
		Expect(turn.Status.FilesChanged).To(HaveValue(BeEquivalentTo(7)))
		Expect(succeeds(shared.Command("diff", "session/"+session.Name))).
			To(And(ContainSubstring("+report"), Not(ContainSubstring("AGENTS.md")), Not(ContainSubstring("token"))))

		from := "session/" + session.Name + ":"
		Expect(sh(home, "$PILOOP cp "+from+"out . 2>&1; $PILOOP cp "+from+"out/sub/deep renamed; mkdir all; $PILOOP cp "+
			from+". all 2>/dev/null")).To(have.Words("Left out out/far", "Left out out/round"))
		Expect(sh(home, "cat out/sub/near renamed all/out/report; test -x out/report; ls out")).
			To(Equal("report\ndeep\nreport\nreport\nsub"))
		for _, path := range []string{"out/far", "data/kubeconfig", "../../kubeconfig", shared.Kubeconfig()} {
			Expect(fails(shell(home, "$PILOOP cp "+from+path+" stolen"))).To(ContainSubstring("stay within it"))
		}
		Expect(fails(shell(home, "$PILOOP cp "+from+"nothing ."))).To(ContainSubstring(`there is no "nothing"`))
		Expect(fails(shared.Command("push", "session/"+session.Name, "--branch", "b"))).To(ContainSubstring("no url"))
	})
})
