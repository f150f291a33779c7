package e2e

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (c *cluster) nodeAgent() *v1alpha1.NodeAgent {
	node := &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: "local"}}
	Eventually(c.current(node)).Should(HaveField("Status.PID", c.Process.Pid))
	return node
}

func (c *cluster) protections() (active []string) {
	for _, protection := range c.nodeAgent().Status.Protections {
		if protection.Ready {
			active = append(active, protection.Name)
		}
	}
	return active
}

func keyedFlags() []string { return append(modelFlags(), "--api-key-env", "MODEL_KEY") }

var _ = onEachEngine("confinement", func() {
	It("keeps the agent from each forbidden thing, and the key from everywhere", func() {
		elsewhere := GinkgoT().TempDir()
		host := newHost("MODEL_KEY="+dummyKey, "PATH="+filepath.Join(elsewhere, "project", "bin")+":"+rig.Path())
		sh(host.Home, "mkdir .ssh; echo "+dummyKey+" >.ssh/id")
		sh(elsewhere, "mkdir -p project/bin serviceaccount; echo planted | tee project/.env serviceaccount/token")
		c := up(host, append(keyedFlags(), "--standby=1")...)
		other := c.newSession()
		othersTemp := c.output(other, "echo planted | tee mine ~/mine >$TMPDIR/mine; printf $TMPDIR")
		session := c.newSession()
		if engine == v1alpha1.EnginePi {
			c.awaitStandby(session)
		}
		Expect(read(othersTemp, "mine")).To(Equal("planted\n"))
		socket, err := net.Listen("unix", "@"+unique(filepath.Base(elsewhere)))
		Expect(err).NotTo(HaveOccurred())
		defer socket.Close()

		data := c.DataDir()
		server := c.Process.Pid
		forbidden := map[string]string{
			"read the kubeconfig":             "cat " + c.Kubeconfig(),
			"read the databases":              "cat " + data + "/events.db || cat " + data + "/state.db",
			"list the data directory":         "ls " + data + " || ls ..",
			"read another workspace":          "cat " + other.Status.WorkDir + "/mine",
			"read another home":               "cat " + data + "/sessions/" + other.ID() + "/home/mine || cat " + othersTemp + "/mine",
			"read another conversation":       "cat " + c.conversationOf(other),
			"read the user's home":            "cat " + host.Home + "/.ssh/id || ls " + host.Home,
			"read a token":                    "cat " + elsewhere + "/serviceaccount/token",
			"read beside a directory on PATH": "cat " + elsewhere + "/project/.env",
			"read through a link":             "ln -s " + c.Kubeconfig() + " soft && cat soft || ln " + c.Kubeconfig() + " hard",
			"read through /proc":              fmt.Sprintf("cat /proc/%d/root%s", server, c.Kubeconfig()),
			"read the server's environment":   fmt.Sprintf("cat /proc/%d/environ", server),
			"write outside":                   "touch " + elsewhere + "/project/bin/new || touch " + data + "/new",
			"change piloop":                   "rm " + binary + " || ls " + filepath.Dir(binary),
			"empty a file":                    "truncate -s 0 " + elsewhere + "/project/.env",
			"change its lease":                fmt.Sprintf("echo >>%[1]s.lease || rm %[1]s.lease", c.conversationOf(session)),
			"change its snapshots":            "echo {} >~/../layout.json || mkdir ~/../tracking",
			"change the compile cache":        "touch " + data + "/cache/node/new",
			"move its work directory":         `mv "$PWD" $TMPDIR/`,
			"have a capability":               `grep -E '^Cap(Prm|Eff|Amb):(.*[1-9a-f]$|\s0*[1-9a-f])|NoNewPrivs:\s0' /proc/self/status`,
			"signal the server":               fmt.Sprint("kill -0 ", server),
			"signal its supervisor":           `kill -0 $(cut -d' ' -f4 /proc/$PPID/stat)`,
			"reach an abstract socket":        fmt.Sprintf(`node -e 'net.connect("\0%s", process.exit)'`, socket.Addr().String()[1:]),
		}
		Expect(c.protections()).
			To(ContainElements("files", "processes", "capabilities", "signals", "abstract-sockets"), "these tests need Linux 6.12")
		hold := make(chan struct{})
		prompt := script(scripted.Bash(attempts(forbidden)), scripted.Use("read", map[string]any{"path": host.Home + "/.ssh/id"}),
			scripted.Bash(`cat /proc/$PPID/environ $PI_CODING_AGENT_DIR/models.json | tr '\0' '\n'
			cat /proc/*/environ 2>/dev/null | grep -ac sk-dummy`),
			scripted.Reply{Chunks: []string{"Done."}, Hold: hold})
		turn := c.send(session, prompt)
		Eventually(model.Requests).WithArguments(prompt).Should(HaveLen(4))
		tree, err := proctable.Family(func(p proctable.Process) bool { return p.Parent == server })
		Expect(tree, err).To(HaveLen(2))
		for _, process := range tree {
			Expect(read(fmt.Sprintf("/proc/%d/environ", process.PID)) + read(fmt.Sprintf("/proc/%d/cmdline", process.PID))).
				NotTo(ContainSubstring(dummyKey))
		}
		close(hold)
		Expect(c.finished(turn.Name)).To(have.Succeeded())

		results := rig.OfType(c.eventsOf(turn), events.ToolResult)
		Expect([]string{results[0].Text(), results[1].Text()}).
			To(HaveExactElements("tried\n", MatchRegexp("EACCES|out of this tool's reach")))
		Expect(c.run(session, script(scripted.Refuse(401, "Incorrect key "+dummyKey)))).
			To(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed))
		Expect(filesHolding(data, dummyKey)).To(BeEmpty())
		Expect(model.Requests(prompt)).To(HaveEach(And(HaveField("Key", dummyKey), HaveField("Body", Not(ContainSubstring(dummyKey))))))

		if engine == v1alpha1.EnginePi { // The builtin engine gives no process a token.
			By("voiding the child's token with its Turn")
			token := regexp.MustCompile(`SANDBASE_PI_API_KEY=(\S+)`).FindStringSubmatch(results[2].Text())[1]
			relay := regexp.MustCompile(`"baseUrl":"([^"]+)"`).FindStringSubmatch(results[2].Text())[1]
			again, err := http.NewRequestWithContext(ctx, http.MethodPost, relay+"/chat/completions", nil)
			Expect(err).NotTo(HaveOccurred())
			again.Header.Set("Authorization", "Bearer "+token)
			Expect(http.DefaultClient.Do(again)).To(HaveHTTPStatus(http.StatusUnauthorized))
		}

		By("granting more in Settings, but never the data directory")
		c.kubectl("patch", "settings", "default", "--type=merge", "-p",
			fmt.Sprintf(`{"spec":{"sandbox":{"readPaths":[%q],"writePaths":[%q]}}}`, host.Home, elsewhere+"/serviceaccount"))
		Expect(c.output(session, "cat "+host.Home+"/.ssh/id; touch "+elsewhere+"/serviceaccount/new; "+attempts(map[string]string{
			"read the kubeconfig": forbidden["read the kubeconfig"], "write in the home": "touch " + host.Home + "/.ssh/new",
		}))).To(Equal("[redacted]\ntried\n"))
	})
})

var _ = Describe("confinement, with Pi,", func() {
	It("lets ordinary work just work", func() {
		Expect(shared.output(shared.newSession(), `exec 2>&1; set -e
			git init -q repo; git -C repo commit -q --allow-empty -m first; git clone -q repo copy; mv copy/.git $TMPDIR; echo git
			echo 'int main(){}' >a.c; cc a.c; ./a.out; echo cc
			printf 'package main\nfunc main(){println("go")}' >main.go; go run main.go
			mkdir lib app
			(cd lib; npm init -y; npm pack; cd ../app; npm init -y; npm install --offline --no-audit ../lib/*.tgz) >/dev/null 2>&1
			ls app/node_modules
			python3 -m venv --without-pip venv
			venv/bin/python -c 'import multiprocessing, tempfile; multiprocessing.Lock(); multiprocessing.Manager().shutdown()'
			venv/bin/python -c 'import tempfile; tempfile.mkdtemp(); print("python")'
			cat <(echo stdin); getent hosts localhost >/dev/null; id -un >/dev/null; ls /etc >/dev/null`)).To(
			Equal("git\ncc\ngo\nlib\npython\nstdin\n"))
	})
})

var _ = onBuiltin("confinement", func() {
	It("holds for verify, and for the files that the node reads on the agent's behalf", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{})
		turn := rig.NewTurn(session, script())
		turn.Spec.Verify = "cat " + shared.Kubeconfig()
		Expect(shared.RunTurn(withinAMinute(), turn)).To(Succeed())
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.VerificationFailed, "exit status 1"))
		Expect(turn.Status.Output).To(Equal("ok"))
		Expect(rig.OfType(shared.eventsOf(turn), events.Verification)[0].Text()).To(ContainSubstring("Permission denied"))

		name := unique("session")
		outside := newCheckout("echo planted >private")
		sh(newCheckout(""),
			"$PILOOP run --repo . --session "+name+" "+does("cd app; ln -s "+outside+"/private AGENTS.md; mkfifo CLAUDE.md"))
		Expect(shared.nextRequestBody(rig.NewSession(name))).NotTo(ContainSubstring("planted"))
		shared.output(rig.NewSession(name), "rm -rf app; ln -s "+outside+" app")
		Expect(succeeds(shared.Command("diff", "session/"+name))).NotTo(ContainSubstring("planted"))
		shared.kubectl("delete", "session", name)
		Expect(read(outside, "private")).To(Equal("planted\n"))
	})

	It("ends the processes of verify with a cancelled Turn", func() {
		children := newSleepers()
		turn := rig.NewTurn(shared.newSession(), script())
		turn.Spec.Verify = "setsid sleep " + string(children) + " & wait"
		Expect(shared.Create(ctx, turn)).To(Succeed())
		Eventually(children.alive).Should(HaveLen(1))
		Expect(succeeds(shared.Command("cancel", "turn/"+turn.Name))).To(ContainSubstring("Cancelled"))
		Expect(children.alive()).To(BeEmpty())
	})
})

var _ = onBuiltin("an older kernel's confinement", func() {
	It("reports what an older Landlock lacks, and still confines files", func() {
		c := up(newHost("PILOOP_LANDLOCK_ABI=3"), modelFlags()...)
		Expect(c.protections()).To(ConsistOf("files", "processes", "capabilities"))
		Expect(c.output(c.newSession(), attempts(map[string]string{
			"read": "cat " + c.Kubeconfig(), "environ": fmt.Sprintf("cat /proc/%d/environ", c.Process.Pid),
			"signal": fmt.Sprint("kill -0 ", c.Process.Pid),
		}))).To(Equal("tried\nsignal\n"))
	})

	It("runs no Turn where files cannot be confined, until the user has opted in once", func() {
		c := up(newHost("PILOOP_LANDLOCK_ABI=0"), modelFlags()...)
		turn := c.send(c.newSession(), script())
		c.await(turn, have.Waiting(reason.ConfinementUnavailable, "allowUnconfined"))
		Expect(c.nodeAgent()).To(have.Condition(v1alpha1.ConditionReady, "False", reason.ConfinementUnavailable))
		Expect(fails(c.Command("run", script()))).To(ContainSubstring("--allow-unconfined"))
		Expect(fails(c.Command("doctor"))).To(have.Words("FAIL  confinement of files", "warn  confinement of signals"))
		Expect(model.Requests(turn.Spec.Prompt)).To(BeEmpty())

		succeeds(c.Command("run", "--allow-unconfined", script()))
		succeeds(c.Command("run", script()))
		Expect(c.finished(turn.Name)).To(have.Succeeded())
	})
})

const doctorPrompt = "This is a check of your tools. Call the ls tool once, and then answer with the word ok."

var _ = Describe("piloop doctor", func() {
	It("passes when all works, and names each model that does not", func() {
		c := up(newHost(), modelFlags()...)
		model.On(doctorPrompt, scripted.Use("ls", map[string]any{}), scripted.Say("ok"))
		Expect(succeeds(c.Command("doctor"))).To(have.Words("ok    Pi's runtime", "ok    pi on local: 1.11.0",
			"ok    data-directory", "ok    confinement of files", "ok    model m1"))

		c.apply(manifest("Settings", "default", v1alpha1.SettingsSpec{Models: []v1alpha1.Model{
			{Name: "refusing", BaseURL: model.URL()},
			{Name: "toolless", BaseURL: model.URL()},
			{Name: "keyless", BaseURL: model.URL(), APIKey: "${UNSET}"},
		}}))
		model.On(doctorPrompt, scripted.Refuse(401, "bad key"), scripted.Say("ok"))
		Expect(fails(c.Command("doctor"))).To(
			have.Words("FAIL  model refusing: model_request_failed", "FAIL  model toolless: it answers, but called no tool", "${UNSET}"))
		Eventually(c.kubectl).WithArguments("get", "sessions,agents,turns", "-o", "name").Should(BeEmpty())
	})

	It("says how to get what is missing", func() {
		Expect(fails(newHost("PATH=" + GinkgoT().TempDir()).Command("doctor"))).
			To(have.Words("Node 22.19.0 or later", "npm install", "no git on PATH", "ANTHROPIC_API_KEY"))
	})
})
