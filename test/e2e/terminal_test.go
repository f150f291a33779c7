package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// terminal has a command in the foreground.
type terminal struct {
	keys   *os.File
	screen *gbytes.Buffer
	exited chan error
}

func inTerminal(command *exec.Cmd, variables ...string) terminal {
	GinkgoHelper()
	command.Env = slices.Concat(command.Env, []string{"TERM=xterm"}, variables)
	keys, err := pty.StartWithSize(command, &pty.Winsize{Rows: 40, Cols: 200})
	Expect(err).NotTo(HaveOccurred())
	t := terminal{keys: keys, screen: gbytes.NewBuffer(), exited: make(chan error, 1)}
	go func() {
		_, _ = io.Copy(t.screen, keys) // It ends with an error when the command has.
		t.exited <- command.Wait()
	}()
	DeferCleanup(func() {
		_ = command.Process.Kill() // It may have ended already.
		_ = keys.Close()
	})
	return t
}

// at waits for the text, and then types.
func (t terminal) at(text, keys string) {
	GinkgoHelper()
	Eventually(t.screen).Should(gbytes.Say("%s", regexp.QuoteMeta(text)))
	Expect(t.keys.WriteString(keys)).To(Equal(len(keys)))
}

func (t terminal) finish() string {
	GinkgoHelper()
	Eventually(t.exited).Should(Receive(Succeed()))
	return string(t.screen.Contents())
}

const ctrlC, ctrlD, arrowUp = "\x03", "\x04", "\x1b[A"

var _ = onBuiltin("piloop chat", func() {
	const ready, paste, pasteEnd = "\r\n> ", "\x1b[200~", "\x1b[201~"

	It("holds a conversation, in which Ctrl-C cancels only the Turn or the line", func() {
		name := unique("chat")
		children := newSleepers()
		first := script(scripted.Say("First answer."))
		blocking := script(children.block())
		pasted := model.On("One\nTwo\nThree "+name, scripted.Say("Pasted."))
		t := inTerminal(shared.Command("chat", "--session", name))
		t.at(ready, "mistake"+ctrlC+"\r"+first+"\r")
		t.at("First answer.", "")
		for range 2 {
			t.at(ready, blocking+"\r")
			Eventually(children.alive).Should(HaveLen(1))
			t.at("sleep", ctrlC)
			t.at(reason.Cancelled, "")
		}
		t.at(ready, "One\\\r\x1b[200~Two\rThree "+name+"\x1b[201~\r")
		t.at("Pasted.", "")
		t.at(ready, strings.Repeat(arrowUp, 6)+"\r")
		t.at("First answer.", "")
		t.at(ready, ctrlD)
		Expect(t.finish()).To(ContainSubstring("piloop chat --session " + name))
		Expect(children.alive()).To(BeEmpty())
		Expect(model.Requests(pasted)[0].Body).To(And(ContainSubstring(first), Not(ContainSubstring("mistake"))))
		Expect(shared.turnsOf(rig.NewSession(name))).To(HaveLen(5))
	})

	It("sends a paste whole and only on Enter, wherever it falls, and nothing that Ctrl-C has discarded", func() {
		session := shared.newSession()
		hold := make(chan struct{})
		long := strings.Repeat("é", 4100)
		slow := script(scripted.Reply{Chunks: []string{"Thinking."}, Hold: hold})
		t := inTerminal(shared.Command("chat", "--session", session.Name))
		t.at(ready, paste+"secret\rsecret\rsecret"+pasteEnd+ctrlC+"secret\\\r"+ctrlC+"Explain: "+paste+"one\\\r\n\ttwo"+pasteEnd+"\r")
		t.at(reason.Completed, "")
		t.at(ready, slow+"\r")
		Eventually(model.Requests).WithArguments(slow).Should(HaveLen(1))
		t.at("", paste+"a\rb\rc"+pasteEnd+"\r")
		t.at("201~", "")
		close(hold)
		t.at(reason.Completed, "")
		t.at(reason.Completed, "")
		t.at(ready, long+"\r")
		t.at(reason.Completed, "")
		Expect(shared.turnsOf(session)).To(ConsistOf(HaveField("Spec.Prompt", "Explain: one\\\n\ttwo"),
			HaveField("Spec.Prompt", slow), HaveField("Spec.Prompt", "a\nb\nc"), HaveField("Spec.Prompt", long)))

		shared.kubectl("delete", "session", session.Name)
		t.at(ready, "Still there?\r")
		t.at("has been deleted", "")
		Eventually(t.exited).Should(Receive(HaveOccurred()))
	})

	It("asks about each call, takes nothing that was typed before, and goes on if it is decided elsewhere", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: shared.cautiousAgent()})
		hold := make(chan struct{})
		prompt := calling(scripted.Reply{Chunks: []string{"Wait."}, Hold: hold, Calls: scripted.Bash("echo one").Calls},
			scripted.Bash("echo two"), scripted.Bash("echo never"), scripted.Bash("echo three"))
		t := inTerminal(shared.Command("chat", "--session", session.Name))
		t.at(ready, prompt+"\r")
		Eventually(model.Requests).WithArguments(prompt).Should(HaveLen(1))
		t.at("", "y\r")
		close(hold)
		t.at(`Run bash {"command":"echo one"}?`, "Not that.\r")
		t.at(`Run bash {"command":"echo two"}?`, "y\r")
		t.at(`Run bash {"command":"echo never"}?`, ctrlD)
		t.at(`Run bash {"command":"echo three"}?`, "")
		turn := &shared.turnsOf(session)[0]
		succeeds(shared.Command("approve", "turn/"+turn.Name, turn.Status.Approval.ToolUseID))
		t.at(ready, ctrlD)
		t.finish()
		Expect(shared.results(shared.finished(turn.Name))).
			To(HaveExactElements(HaveSuffix("not run. Not that."), "two\n", ContainSubstring("not run"), "three\n"))
	})
}, "concurrent")

var _ = onBuiltin("piloop run", func() {
	It("prints only the answer into a pipe, whole, and its events on request", func() {
		long := strings.Repeat("A long answer. ", 2000)
		replies := []scripted.Reply{{Chunks: []string{"Looking."}, Calls: scripted.Bash("echo noise").Calls}, scripted.Say(long)}
		Expect(succeeds(shared.Command("run", script(replies...)))).To(Equal(long + "\n"))
		Expect(rig.Lines(succeeds(shared.Command("run", "-o", "jsonl", script(replies...))))).
			To(And(HaveEach(HavePrefix(`{"seq":`)), ContainElement(ContainSubstring("session.status_idle"))))
		failed := finish(start(shared.Command("run", script(replies[0], scripted.Refuse(401, "bad key")))))
		Expect([]any{failed.ExitCode(), stdout(failed), stderr(failed)}).
			To(HaveExactElements(1, "", have.Words(reason.ModelRequestFailed, "bad key")))
	})

	It("reads stdin when it is asked to, however that was saved, and says when it does not", func() {
		word := unique("word")
		model.On(word+"\ncafé", scripted.Say("Alone."))
		model.On("Review:\n\n"+word, scripted.Say("Both."))
		Expect(sh(tempDir(), strings.ReplaceAll(`printf '\357\273\277WORD\r\ncafé\r\n' | $PILOOP run
			printf 'WORD\ncafé' | iconv -f utf-8 -t utf-16 | $PILOOP run -; echo WORD | $PILOOP run Review: -`, "WORD", word))).
			To(Equal("Alone.\nAlone.\nBoth."))
		Expect(sh(tempDir(), "echo unread | $PILOOP run Hello. 2>&1")).To(ContainSubstring("stdin is not read"))
		Expect(fails(shell(tempDir(), "$PILOOP run < <(yes)"))).To(ContainSubstring("over 512 KiB"))
	})

	It("tells a pipe's user of a call that waits", func() {
		run := start(shared.Command("run", "--agent", string(shared.cautiousAgent()), does("echo ran")))
		Eventually(run.Err).Should(gbytes.Say(`approval_pending.*echo ran.*\n.*turn/\S+ sevt_\w+\n`))
		succeeds(shared.Command(
			append([]string{"approve"}, strings.Fields(regexp.MustCompile(`turn/\S+ sevt_\w+`).FindString(stderr(run)))...)...))
		Expect(finish(run)).To(gexec.Exit(0))
	})

	DescribeTable("has colour", func(coloured bool, script string, variables ...string) {
		screen := inTerminal(shell(tempDir(), script), variables...).finish()
		Expect(screen).To(ContainSubstring("completed"))
		Expect(strings.Contains(screen, "\x1b[")).To(Equal(coloured))
	},
		Entry("in a terminal", true, "$PILOOP run Hello."),
		Entry("on stderr, beside an answer that goes to a file", true, "$PILOOP run Hello. >answer; test $(cat answer) = ok"),
		Entry("not with NO_COLOR", false, "$PILOOP run Hello.", "NO_COLOR=1"),
		Entry("not through a pipe", false, "$PILOOP run -o text Hello. | cat"),
	)
})

var _ = onBuiltin("the command line", func() {
	It("has an example in the help of every command", func() {
		var visit func(path ...string) int
		visit = func(path ...string) (commands int) {
			help := succeeds(shared.Command(append(slices.Clone(path), "--help")...))
			Expect(help).To(MatchRegexp(`Examples:\n  \S`), "piloop %s", path)
			_, listed, _ := strings.Cut(help, "Examples:")
			_, listed, _ = strings.Cut(listed, "\n\n")
			listed, _, _ = strings.Cut(listed, "Flags:")
			for _, match := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch(listed, -1) {
				commands += visit(append(slices.Clone(path), match[1])...)
			}
			return commands + 1
		}
		Expect(fails(shared.Command("completion", "nosuch"))).NotTo(ContainSubstring("Usage"))
		Expect(visit()).To(BeNumerically(">", 20))
	})

	It("completes names, and starts no server for that", func() {
		c := up(newHost(), modelFlags()...)
		agent := c.cautiousAgent()
		session := c.sessionWith(v1alpha1.SessionSpec{AgentName: agent})
		done := c.run(session, script())
		asking := c.send(session, does("true"))
		c.awaitApproval(asking, "true")
		complete := func(args ...string) []string {
			lines := rig.Lines(succeeds(c.Command(append([]string{"__complete"}, args...)...)))
			return lines[:len(lines)-1]
		}
		Expect(complete("logs", "")).To(ConsistOf("session/"+session.Name, "turn/"+done.Name, "turn/"+asking.Name))
		Expect([][]string{complete("cancel", "t"), complete("approve", "")}).To(HaveEach(ConsistOf("turn/" + asking.Name)))
		Expect([][]string{complete("run", "--agent", ""), complete("chat", "--session", ""),
			complete("run", "--model", ""), complete("logs", "-n", "d")}).
			To(Equal([][]string{{string(agent)}, {session.Name}, {"m1"}, {"default"}}))
		Expect(c.Stop()).To(Succeed())
		Expect(complete("logs", "")).To(BeEmpty())
		Expect(stderr(finish(start(c.Command("down"))))).To(ContainSubstring("No server is running"))
	})

	It("works as a plugin of kubectl, on kubectl's own cluster", func() {
		host := newHost()
		bin := tempDir()
		name := unique("plugged")
		sh(host.Home, "mkdir .kube; cp "+shared.Kubeconfig()+" .kube/config; cd "+bin+
			"; ln -s $PILOOP kubectl-piloop; ln -s $PILOOP kubectl_complete-piloop")
		host.Env = append(host.Env, "PATH="+bin+":"+rig.Path())
		plugin := func(args ...string) string { // A flag before the plugin's name would keep kubectl from finding it.
			command := exec.CommandContext(ctx, filepath.Join(rig.KubernetesDir(), "kubectl"), args...)
			command.Env = append(slices.Clone(host.Env), "KUBECONFIG="+filepath.Join(host.Home, ".kube", "config"))
			return succeeds(command)
		}
		Expect(plugin("piloop", "run", "--session", name, script(scripted.Say("Plugged in.")))).To(Equal("Plugged in.\n"))
		Expect(plugin("piloop", "logs", "--help")).To(ContainSubstring("kubectl piloop logs"))
		Expect(plugin("__complete", "piloop", "logs", "session/plugged")).To(ContainSubstring("session/" + name))

		host.Binary = filepath.Join(bin, "kubectl-piloop") // With no variable, as kubectl would run it.
		Expect(succeeds(host.Command("logs", "session/"+name))).To(ContainSubstring("Plugged in."))
		Expect(host.DataDir()).NotTo(BeAnExistingFile())
		host.Binary = binary
	})
})
