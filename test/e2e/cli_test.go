package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func runWithModel(host *rig.Host, args ...string) *exec.Cmd {
	return host.Command(append(append([]string{"run"}, clientFlags()...), args...)...)
}

var _ = Describe("piloop run, with Pi,", func() {
	It("starts a server by itself, and continues each terminal's own conversation, also from two at once", func() {
		host := newHost()
		var terminals []*gexec.Session
		prompts := [][]string{{script(), script()}, {script(), script()}}
		for _, own := range prompts {
			shell := exec.CommandContext(ctx, "sh", "-ec", `"$0" run --model m1 --base-url "$1" "$2"; "$0" run --continue "$3"`,
				binary, model.URL(), own[0], own[1])
			shell.Env = host.Env
			shell.Dir = host.Home
			shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			terminals = append(terminals, start(shell))
		}
		for i, terminal := range terminals {
			Expect(finish(terminal)).To(gexec.Exit(0))
			Expect(stderr(terminal)).To(MatchRegexp(`session/run-\w+ turn/run-\w+-\w+ on the local server in ` + host.DataDir()))
			Expect(model.Requests(prompts[i][1])).
				To(HaveExactElements(HaveField("Body", And(ContainSubstring(prompts[i][0]), Not(ContainSubstring(prompts[1-i][0]))))))
		}
		Expect(strings.Count(stderr(terminals[0])+stderr(terminals[1]), "Started a server")).To(Equal(1))

		succeeds(host.Command("down"))
		Expect(stderr(finish(start(host.Command("down"))))).To(ContainSubstring("No server is running"))
		Expect(succeeds(host.Command("run", "--continue", script()))).To(Equal("ok\n"))
	})

	It("finds waiting Turns unharmed after a look at them from a shell without the key", func() {
		c := up(newHost("MODEL_KEY="+dummyKey), keyedFlags()...)
		session := c.newSession()
		running := c.send(session, script(scripted.Reply{Hold: make(chan struct{})}))
		waiting := c.send(session, script())
		c.await(running, have.Running())
		Expect(c.Stop()).To(Succeed())

		succeeds(rig.NewHost(binary, c.Home).Command("logs", "turn/"+running.Name))
		c.await(waiting, have.Waiting(reason.WaitingForNode, "without Pi or the model's key"))
		succeeds(c.Command("run", "--session", session.Name, script()))
		Expect(c.finished(waiting.Name)).To(have.Succeeded())
	})
})

var _ = onBuiltin("piloop run", func() {
	It("picks up a key that was exported after the server had started", func() {
		host := newHost()
		prompt := script()
		Expect(fails(host.Command("run", prompt))).To(have.Words("ANTHROPIC_API_KEY", "--base-url"))
		Expect(fails(runWithModel(host, "--api-key-env", "MY_KEY", prompt))).To(have.Words("invalid_configuration", "${MY_KEY}"))
		host.Env = append(host.Env, "MY_KEY="+dummyKey)
		succeeds(host.Command("run", prompt))
		Expect(model.Requests(prompt)).To(HaveExactElements(HaveField("Key", dummyKey)))
	})

	It("keeps a server that has a key which this terminal lacks, and one that the user has started", func() {
		host := newHost("FIRST_KEY=" + dummyKey)
		succeeds(runWithModel(host, "--session", "first", "--api-key-env", "FIRST_KEY", script()))
		other := rig.NewHost(binary, host.Home, "SECOND_KEY="+dummyKey)
		Expect(fails(runWithModel(other, "--api-key-env", "SECOND_KEY", script()))).
			To(have.Words("does not have this terminal's SECOND_KEY", "piloop down"))
		succeeds(other.Command("run", "--session", "first", script()))

		c := up(newHost(), "--idle-timeout=1h")
		fails(runWithModel(rig.NewHost(binary, c.Home, "SECOND_KEY="+dummyKey), "--api-key-env", "SECOND_KEY", script()))
		Expect(c.Exited()).NotTo(BeClosed())
	})

	It("stops the local server that KUBECONFIG names, and no other", func() {
		named, standard := up(newHost()), up(newHost())
		Expect(fails(rig.NewHost(binary, standard.Home, "KUBECONFIG=/no/such/cluster").Command("down"))).
			To(ContainSubstring("not a local one"))
		succeeds(rig.NewHost(binary, standard.Home, "KUBECONFIG="+named.Kubeconfig()).Command("down"))
		Eventually(named.Exited()).Should(BeClosed())
		Expect(standard.Exited()).NotTo(BeClosed())
	})

	It("applies --model to its own Session only", func() {
		c := up(newHost(), modelFlags()...)
		own := script()
		later := script()
		other := script()
		succeeds(c.Command("run", "--model", "m2", own))
		succeeds(c.Command("run", "--continue", later))
		succeeds(c.Command("run", "--detach", "--model", "m1", "--base-url", model.URL()+"/elsewhere", script()))
		succeeds(c.Command("run", other))
		Expect([]string{model.Requests(own)[0].Model, model.Requests(later)[0].Model, model.Requests(other)[0].Model}).
			To(Equal([]string{"m2", "m2", "m1"}))
	})
})

var _ = onBuiltin("the output of piloop run", func() {
	It("streams the answer as it is written, with no escape of the model's", func() {
		hold := make(chan struct{})
		// The tool's second gives the command time to subscribe before the message begins.
		run := start(shared.Command("run", "-o", "text",
			script(scripted.Bash(`printf '\033]0;x\007'; sleep 2`), scripted.Reply{Chunks: []string{"So far\x1b[2J."}, Hold: hold})))
		Eventually(run.Out.Contents).Should(ContainSubstring(`So far\x1b[2J.`))
		close(hold)
		Expect(finish(run)).To(gexec.Exit(0))
		Expect(stdout(run)).NotTo(ContainSubstring("\x1b"))
		Expect(strings.Count(stdout(run), "So far")).To(Equal(1))
	})

	It("exits with 1 and the reason when the Turn fails", func() {
		Expect(fails(shared.Command("run", script(scripted.Refuse(401, "bad key"))))).To(have.Words("model_request_failed", "bad key"))
	})

	It("says what it waits for", func() {
		session := shared.newSession()
		hold := make(chan struct{})
		first := shared.send(session, script(scripted.Reply{Chunks: []string{"ok"}, Hold: hold}))
		run := start(shared.Command("run", "--session", session.Name, script()))
		Eventually(run.Err.Contents).Should(have.Words("pi_session_busy", first.Name))
		close(hold)
		Expect(finish(run)).To(gexec.Exit(0))
	})
})

var _ = onBuiltin("a client command", func() {
	It("uses the server that a flag or KUBECONFIG names, and starts none", func() {
		elsewhere := newHost()
		cluster := filepath.Join(elsewhere.Home, "cluster.yaml")
		write(cluster, read(shared.Kubeconfig()))
		succeeds(elsewhere.Command("run", "--kubeconfig", cluster, script()))
		elsewhere.Env = append(elsewhere.Env, "KUBECONFIG="+cluster)
		succeeds(elsewhere.Command("run", script()))
		Expect(elsewhere.DataDir()).NotTo(BeAnExistingFile())
	})

	DescribeTable("names a mistake, and creates nothing", func(words string, args ...string) {
		before := shared.kubectl("get", "sessions,turns", "-o", "name")
		Expect(fails(shared.Command(args...))).To(ContainSubstring(words))
		Expect(shared.kubectl("get", "sessions,turns", "-o", "name")).To(Equal(before))
	},
		Entry("no prompt", "prompt is blank", "run"),
		Entry("an unknown Agent", `"nobody" not found`, "run", "--agent", "nobody", "Hello."),
		Entry("an impossible name", "metadata.name", "run", "--session", "My Session", "Hello."),
		Entry("nothing to continue", "--session NAME", "run", "-n", "empty", "--continue", "Hello."),
		Entry("logs of a bare name", "session/NAME", "logs", "demo"),
		Entry("logs of an unknown Session", `"nobody" not found`, "logs", "-f", "session/nobody"),
		Entry("an unknown format", "text or jsonl", "logs", "session/x", "-o", "yaml"),
		Entry("a negative time to live", "--ttl", "run", "--ttl", "-1h", "Hello."),
		Entry("a controller with no cluster", "pass --kubeconfig", "controller"),
		Entry("a node with no address", "--host must be", "node", "--node-name", "a", "--data-dir", "d", "--host", "0.0.0.0"),
		Entry("a node with an impossible name", "--node-name", "node", "--node-name", "Node A", "--data-dir", "d", "--host", "127.0.0.1"),
		Entry("a chat with no terminal", "needs a terminal", "chat"),
		Entry("no slots", "--max-turns", "up", "--max-turns", "0"),
	)
})

var _ = everywhere("piloop logs", func() {
	It("follows a detached Turn to its end", func() {
		name := strings.TrimSpace(succeeds(shared.Command("run", "--detach", script(scripted.Bash("echo working"), scripted.Say("Done.")))))
		Expect(succeeds(shared.Command("logs", "-f", name))).To(have.Words("│ working", "Done.", "completed"))
	})
})

var _ = onBuiltin("piloop logs", func() {
	It("prints a Session or one Turn, as text or as events", func() {
		first, second := script(scripted.Say("First answer.")), script(scripted.Say("Second answer."))
		turns := shared.converse(v1alpha1.SessionSpec{}, first, second)
		Expect(succeeds(shared.Command("logs", "session/"+turns[0].SessionKey().Name))).
			To(have.Words("> "+first, "First answer.", "Second answer."))
		Expect(succeeds(shared.Command("logs", "turn/"+turns[1].Name))).
			To(And(ContainSubstring("Second answer."), Not(ContainSubstring("First"))))
		Expect(rig.Lines(succeeds(shared.Command("logs", "turn.piloop.dev/"+turns[1].Name, "-o", "jsonl")))).
			To(And(HaveLen(6), HaveEach(HavePrefix(`{"seq":`))))
	})

	It("shows only the present Turn of a name that was used before", func() {
		turn := shared.converse(v1alpha1.SessionSpec{}, script(scripted.Say("Earlier.")))[0]
		again := script(scripted.Say("Later."))
		shared.kubectl("delete", "turn", turn.Name)
		shared.apply(manifest("Turn", turn.Name, v1alpha1.TurnSpec{SessionName: turn.Spec.SessionName, Prompt: again}))
		Expect(succeeds(shared.Command("logs", "-f", "turn/"+turn.Name))).
			To(And(ContainSubstring("Later."), Not(ContainSubstring("Earlier."))))
	})
})

var _ = It("piloop import prints Agents that apply, or nothing if any file is bad", func() {
	dir := tempDir()
	name := unique("imported")
	write(filepath.Join(dir, "a.md"), "---\nname: "+name+"\ntools: Read, WebFetch\n---\nkey: \"yes\" \x1b\n")
	write(filepath.Join(dir, "none.md"), "---\nname: "+name+"-none\ntools: WebFetch\n---\n")
	imported := finish(start(shell(dir, "$PILOOP import *.md")))
	Expect(stderr(imported)).To(have.Words("a.md: tools not carried over", "WebFetch"))
	shared.apply(stdout(imported))
	Expect(shared.kubectl("get", "agent", name, name+"-none", "-o",
		"jsonpath={.items[*].spec.system}|{.items[*].spec.tools[*].name}|{.items[1].spec}")).
		To(Equal("key: \"yes\" \x1b|read|{\"tools\":[]}"))

	refused := finish(start(shell(dir, "$PILOOP import a.md a.md absent.md")))
	Expect([]any{refused.ExitCode(), stdout(refused), stderr(refused)}).
		To(HaveExactElements(1, "", have.Words("is that of a.md too", "absent.md: no such file")))
})

var _ = It("piloop version names the Pi that it needs", func() {
	Expect(succeeds(shared.Command("version"))).To(MatchRegexp(`^piloop \S+ .* Pi 1\.6\.1 or later`))
})
