package piexec

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const dummySecret = "sk-dummy-0123456789"

// bench is an Engine with a Session of its own, and a model.
type bench struct {
	*Engine
	dir   string
	model *scripted.Model
	turn  engine.Turn
	sink  *rig.Sink
}

// newBench runs the script as pi.
func newBench(script string) *bench {
	GinkgoHelper()
	dir, err := filepath.EvalSymlinks(GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	path, err := rig.WritePi(dir, script)
	Expect(err).NotTo(HaveOccurred())
	b := &bench{dir: dir, model: scripted.Start()}
	DeferCleanup(b.model.Close)

	log, err := events.Open(context.Background(), filepath.Join(dir, "events.db"))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(log.Close)
	environ := rig.Environ(dir, "PATH="+path, "MODEL_KEY="+dummySecret, "NODE_OPTIONS=--bad", "LC_ALL=C")
	b.Engine = New(Options{DataDir: dir, Host: "here", Log: log, Environ: environ})
	b.turn = engine.Turn{
		Session: "sess_1", WorkDir: filepath.Join(dir, "work"), CleanupTimeout: time.Minute, Node: bareNode{},
		Sandbox: sandbox.Spec{Confinement: sandbox.Unconfined, Host: confine.NewHost(environ, dir)},
		Model: engine.Model{
			Name: "main", ID: "org/m1:high", API: "openai-completions", BaseURL: b.model.URL(), APIKey: dummySecret,
			ContextWindow: 128000, MaxTokens: 16384,
		},
	}
	Expect(os.Mkdir(b.turn.WorkDir, 0o700)).To(Succeed())
	return b
}

// run uses the prompt as the Turn's UID too.
func (b *bench) run(ctx context.Context, prompt string) ([]events.Event, error) {
	b.turn.Prompt = prompt
	b.sink = &rig.Sink{}
	if err := b.Acquire(b.turn.Session); err != nil {
		return nil, err
	}
	runErr := b.Run(ctx, b.turn, b.sink)
	releaseErr := b.Release(context.WithoutCancel(ctx), b.turn.Session, prompt)
	if runErr != nil {
		return b.sink.Events, runErr
	}
	return b.sink.Events, releaseErr
}

func (b *bench) succeed(ctx context.Context, prompt string) []events.Event {
	GinkgoHelper()
	all, err := b.run(ctx, prompt)
	Expect(err).NotTo(HaveOccurred())
	return all
}

func (b *bench) write(path, content string) string {
	GinkgoHelper()
	path = filepath.Join(b.dir, path)
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

func (b *bench) skill(name string) string {
	content := "---\nname: " + filepath.Base(name) + "\ndescription: about-" + filepath.Base(name) + "\n---\n"
	return filepath.Dir(b.write(filepath.Join(name, "SKILL.md"), content))
}

var _ = Describe("Run, with real Pi", func() {
	var b *bench
	BeforeEach(func() { b = newBench(rig.SpyScript) })

	It("launches one child as specified", func(ctx context.Context) {
		b.turn.System = "You are a scout."
		b.turn.Skills = []engine.Skill{{Dir: b.skill("one")}, {Dir: b.skill("two")}}
		const prompt = "--help @file $HOME `id` \u2028 ünï\n  /model"
		b.succeed(ctx, prompt)

		base := filepath.Join(b.dir, "pi-sessions", "sess_1")
		instructions := filepath.Join(b.turn.WorkDir, "AGENTS.md")
		launch, err := rig.LastLaunch(b.dir)
		Expect(err).NotTo(HaveOccurred())
		Expect(launch.Count).To(Equal(1))
		Expect(launch.Args).To(Equal([]string{
			"-p", "--mode", "json", "--model", "sandbase/org/m1:high", "--session", base + ".jsonl",
			"--no-approve", "-nc", "-ns", "-ne", "-np", "--no-themes", "--append-system-prompt", instructions,
			"-e", filepath.Join(base, "extension", "index.cjs"),
			"--skill", b.turn.Skills[0].Dir, "--skill", b.turn.Skills[1].Dir,
		}))
		Expect(launch.Env).To(HaveEach(MatchRegexp(
			`^(PATH|HOME|LC_ALL|PWD|SHLVL|_|NODE_COMPILE_CACHE|PILOOP_TREE|` +
				`PI_OFFLINE|PI_TELEMETRY|PI_CODING_AGENT_DIR|SANDBASE_PI_API_KEY)=`)))
		Expect(launch.Env).To(ContainElements("PWD="+b.turn.WorkDir, "PI_OFFLINE=1", "PI_CODING_AGENT_DIR="+base))

		Expect(b.model.AllRequests()).To(HaveExactElements(And(
			HaveField("Prompt", prompt), HaveField("Model", "org/m1:high"), HaveField("Key", dummySecret),
			HaveField("Tools", ConsistOf("read", "bash", "edit", "write")),
			HaveField("Body", And(ContainSubstring("You are a scout."), ContainSubstring("about-one"), ContainSubstring("about-two"))))))
		models := filepath.Join(base, "models.json")
		Expect(os.ReadFile(models)).To(And(ContainSubstring(`"$SANDBASE_PI_API_KEY"`), Not(ContainSubstring(dummySecret))))
		for _, file := range []string{base + ".jsonl", instructions, models, filepath.Join(base, "settings.json")} {
			Expect(os.Stat(file)).To(HaveField("Mode()", os.FileMode(0o600)), file)
		}
		Expect(os.Stat(base)).To(HaveField("Mode()", os.ModeDir|0o700))
	})

	It("shows the model nothing that Pi would find by itself", func(ctx context.Context) {
		b.write("AGENTS.md", "planted")
		b.write("work/CLAUDE.md", "planted")
		b.write("work/.pi/SYSTEM.md", "planted")
		b.skill(".agents/skills/planted")
		b.succeed(ctx, "/compact")
		Expect(b.model.Requests("/compact")).To(HaveExactElements(HaveField("Body", Not(ContainSubstring("planted")))))
		Expect(b.model.Requests("/compact")[0].Body).NotTo(ContainSubstring("AGENTS.md"), "an empty file must not be sent as its path")
	})

	DescribeTable("offers only the allowed tools", func(ctx context.Context, tools []string) {
		b.turn.Tools = tools
		b.succeed(ctx, "Hello.")
		Expect(b.model.AllRequests()[0].Tools).To(ConsistOf(tools))
	}, Entry("some", []string{"read", "ls"}), Entry("none", []string{}))

	It("keeps the key out of a tool's environment, and so out of the conversation", func(ctx context.Context) {
		all := b.succeed(ctx, b.model.On("Look.", scripted.Bash("env"), scripted.Say("Seen.")))
		Expect(rig.OfType(all, events.ToolResult)[0].Text()).To(And(ContainSubstring("PATH="), Not(ContainSubstring(dummySecret))))
		Expect(os.ReadFile(b.files("sess_1").conversation)).NotTo(ContainSubstring(dummySecret))
	})

	It("does not write through a link that the agent left as AGENTS.md", func(ctx context.Context) {
		precious := b.write("precious", "mine")
		Expect(os.Symlink(precious, filepath.Join(b.turn.WorkDir, "AGENTS.md"))).To(Succeed())
		b.succeed(ctx, "Hello.")
		Expect(os.ReadFile(precious)).To(BeEquivalentTo("mine"))
	})

	It("sends a large prompt whole", func(ctx context.Context) {
		prompt := strings.Repeat("ünï ", 80_000) + "end"
		b.turn.Model.ContextWindow = 1_000_000
		b.succeed(ctx, prompt)
		Expect(b.model.Requests(prompt)).To(HaveLen(1))
	})

	It("strips markup from previews, text and thinking", func(ctx context.Context) {
		b.succeed(ctx, b.model.On("Leak.", scripted.Reply{
			Thinking: "<|channel>thought plan", Chunks: []string{"A<|tool_", "call>ca", "ll:ls{a:{", "}}<tool_call", "|>B"},
		}))
		sink := b.sink
		message := rig.OfType(sink.Events, events.AgentMessage)[0]
		Expect([]string{message.Text(), sink.Previews[message.ID], sink.Events[1].Text()}).To(Equal([]string{"AB", "AB", " plan"}))
	})

	DescribeTable("fails although Pi exits with 0", func(ctx context.Context, reply scripted.Reply, code, message string) {
		_, err := b.run(ctx, b.model.On("Hello.", reply))
		Expect(err).To(failWith(code, message))
	},
		Entry("on a 401", scripted.Refuse(401, "bad key"), reason.ModelRequestFailed, "bad key"),
		Entry("on a cut-off answer", scripted.Reply{Chunks: []string{"half"}, CutOff: true}, reason.MaxTokensReached, "maxTokens"),
	)

	It("bounds the retries that Pi makes of its own accord", func(ctx context.Context) {
		b.turn.Model.Retries = 2
		_, err := b.run(ctx, b.model.On("Hello.", scripted.Refuse(500, "for ever")))
		Expect(err).To(failWith(reason.ModelRequestFailed, "for ever"))
		Expect(rig.OfType(b.sink.Events, events.ModelRequestEnd)).To(HaveLen(3))
	}, SpecTimeout(time.Minute))

	It("refuses a skill directory that Pi would ignore", func(ctx context.Context) {
		b.turn.Skills = []engine.Skill{{Dir: filepath.Join(b.dir, "missing")}}
		_, err := b.run(ctx, "Hello.")
		Expect(err).To(failWith(reason.InvalidConfiguration, "missing/SKILL.md"))
	})
})

var _ = Describe("Run, with a Pi that misbehaves", func() {
	It("passes over what a wrapper prints", func(ctx context.Context) {
		b := newBench(`echo "Now using node"; echo "{broken"; "$REAL_PI" "$@"; echo bye`)
		Expect(rig.OfType(b.succeed(ctx, "Hello."), events.AgentMessage)).To(HaveLen(1))
	})

	It("does not wait for a Pi that lingers after its last event", func(ctx context.Context) {
		newBench(`"$REAL_PI" "$@"; exec sleep 600`).succeed(ctx, "Hello.")
		Expect(ctx.Err()).NotTo(HaveOccurred())
	}, SpecTimeout(time.Minute))

	It("counts no request that Pi begins after it was told to stop", func(ctx context.Context) {
		b := newBench(`late() { echo '` + startLine + `'; echo '` + assistantLine("error") + `'; echo '` + settledLine + `'; exit; }
			trap late TERM; echo '` + headerLine + `'; touch ready; while :; do sleep 1; done`)
		ctx, cancel := context.WithCancel(ctx)
		go func() {
			defer GinkgoRecover()
			defer cancel()
			Eventually(filepath.Join).WithArguments(b.turn.WorkDir, "ready").WithTimeout(time.Minute).Should(BeAnExistingFile())
		}()
		all, err := b.run(ctx, "Hello.")
		Expect(err).To(MatchError(context.Canceled))
		Expect(all).To(BeEmpty())
	})

	It("stops Pi at a malformed message", func(ctx context.Context) {
		_, err := newBench(`echo '`+headerLine+`'; echo '{"type":"message_end"}'; exec sleep 600`).run(ctx, "Hello.")
		Expect(err).To(failWith(reason.ProtocolError, "no role"))
	}, SpecTimeout(time.Minute))

	It("reports the last 64 KiB of stderr, with no part of the key", func(ctx context.Context) {
		_, err := newBench(`echo first >&2; yes "$SANDBASE_PI_API_KEY" | head -n 50000 >&2; echo last >&2; exit 3`).run(ctx, "Hello.")
		Expect(err).To(failWith(reason.LaunchFailed, "exit status 3"))
		_, tail, _ := strings.Cut(err.Error(), "stderr:\n")
		Expect(len(tail)).To(BeNumerically("~", maxStderrBytes-1, 1))
		Expect(strings.HasPrefix(tail, "…") && strings.HasSuffix(tail, "[redacted]\nlast")).To(BeTrue())
		Expect(strings.ContainsAny(tail, "0123456789")).To(BeFalse())
	})

	DescribeTable("names the cause when Pi cannot be launched", func(ctx context.Context, pi, message string) {
		b := newBench("")
		b.options.Environ = []string{"PATH=.:" + filepath.Join(b.dir, "bin")}
		if pi != "" {
			Expect(os.Chmod(b.write("bin/pi", pi), 0o700)).To(Succeed())
		}
		_, checkErr := b.Check(ctx)
		_, runErr := b.run(ctx, "Hello.")
		Expect([]error{checkErr, runErr}).To(HaveEach(And(
			failWith(reason.LaunchFailed, message), failWith(reason.LaunchFailed, "npm install"))))
	},
		Entry("it is missing", "", "no pi on PATH"),
		Entry("it is too old", "#!/bin/sh\necho 0.73.1", "0.73.1"),
		Entry("it is too old, and says so on stderr", "#!/bin/sh\necho 0.73.1 >&2", "too old"),
		Entry("it is just too old", "#!/bin/sh\necho 1.6.0", "1.6.1 or later"),
		Entry("its runtime is too old", "#!/bin/sh\necho SyntaxError >&2; exit 1", "SyntaxError"),
		Entry("its runtime is missing", "#!/usr/bin/env no-such-node\n", "no-such-node"),
	)

	It("notices when Pi is replaced", func(ctx context.Context) {
		b := newBench("")
		Expect(b.Check(ctx)).To(Equal("1.11.0"))
		b.write("pi", "#!/bin/sh\necho 0.9.0")
		version, err := b.Check(ctx)
		Expect(err).To(failWith(reason.LaunchFailed, "too old"))
		Expect(version).To(Equal("0.9.0"))
	})
})
