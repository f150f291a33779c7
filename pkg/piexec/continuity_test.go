package piexec

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (b *bench) continuity(ctx context.Context) (engine.Continuity, error) {
	return b.Continuity(ctx, b.turn.Session, b.turn.WorkDir)
}

func (b *bench) conversationPath() string { return b.files(b.turn.Session).conversation }

func (b *bench) conversation() string {
	content, _ := os.ReadFile(b.conversationPath())
	return string(content)
}

func (b *bench) setConversation(content string) {
	GinkgoHelper()
	Expect(os.WriteFile(b.conversationPath(), []byte(content), 0o600)).To(Succeed())
}

var _ = Describe("continuity", func() {
	var b *bench
	BeforeEach(func() { b = newBench(rig.SpyScript) })

	It("refuses each kind of damage without a launch or a change, and resumes once that is repaired", func(ctx context.Context) {
		b.succeed(ctx, "Remember me.")
		intact := b.conversation()
		lines := strings.SplitAfter(intact, "\n")
		for cause, damaged := range map[string]string{
			"it is missing":      "missing",
			"it is empty":        "",
			"not a header":       "garbage\n" + intact,
			"it was replaced":    strings.Replace(intact, "sess-1", "sess-2", 1),
			"its schema is 4":    strings.Replace(intact, `"version":3`, `"version":4`, 1),
			"shorter than":       strings.Join(lines[:len(lines)-2], ""),
			"has been changed":   strings.Replace(intact, lines[2], strings.Repeat("x", len(lines[2])-1)+"\n", 1),
			"its chain is broke": intact + `{"type":"message","id":"branch","parentId":null}` + "\n",
		} {
			b.setConversation(damaged)
			if damaged == "missing" {
				Expect(os.Remove(b.conversationPath())).To(Succeed())
			}
			before := b.conversation()
			_, err := b.run(ctx, "Refused.")
			Expect(err).To(And(failWith(reason.ResumeRefused, cause), failWith(reason.ResumeRefused, "spec.forkFrom")))
			Expect(b.conversation()).To(Equal(before))

			b.Engine = New(b.options)
			Expect(b.continuity(ctx)).To(And(HaveField("Reason", reason.ResumeRefused), HaveField("Message", ContainSubstring(cause))))
			b.setConversation(intact)
			Expect(b.continuity(ctx)).To(HaveField("Reason", reason.Verified))
		}
		Expect(rig.LastLaunch(b.dir)).To(HaveField("Count", 1))
		b.succeed(ctx, "And now?")
		Expect(b.model.Requests("And now?")[0].Body).To(ContainSubstring("Remember me."))
	})

	It("goes on after a torn last line, and after that line has become one in the middle", func(ctx context.Context) {
		b.succeed(ctx, "Remember me.")
		b.setConversation(b.conversation() + `{"type":"message","id":"to`)
		b.succeed(ctx, "Second.")
		b.succeed(ctx, "Third.")
		Expect(b.model.Requests("Third.")[0].Body).To(And(ContainSubstring("Remember me."), ContainSubstring("Second.")))
	})

	It("knows the conversation before the first launch, so a first Turn that crashes spoils nothing", func(ctx context.Context) {
		b = newBench(`[ -e "$0.crashed" ] && exec "$REAL_PI" "$@"; touch "$0.crashed"; kill -9 $$`)
		_, err := b.run(ctx, "Crash.")
		Expect(err).To(failWith(reason.LaunchFailed, "signal: killed"))
		Expect(b.options.Log.Conversation(ctx, "sess_1")).To(And(
			HaveField("HeaderID", "sess-1"), HaveField("Schema", 3), HaveField("Path", b.conversationPath())))
		b.succeed(ctx, "Again.")
	})

	It("takes up its own header that it had no time to record, but no history that it has no record of", func(ctx context.Context) {
		b.succeed(ctx, "Remember me.")
		whole := b.conversation()
		Expect(b.options.Log.DeleteSession("sess_1")).To(Succeed())
		_, err := b.run(ctx, "Refused.")
		Expect(err).To(failWith(reason.ResumeRefused, "no record"))
		Expect(b.conversation()).To(Equal(whole))

		b.setConversation(strings.SplitAfter(whole, "\n")[0])
		b.succeed(ctx, "Afresh.")
	})

	DescribeTable("reports damage that a Turn does", func(ctx context.Context, command string) {
		_, err := b.run(ctx, b.model.On("Break it.", scripted.Bash(command), scripted.Say("Done.")))
		Expect(err).To(failWith(reason.ResumeRefused, "during a Turn"))
		Expect(b.continuity(ctx)).To(HaveField("Reason", reason.ResumeRefused))
	},
		Entry("deleting the file", `rm "$PI_SESSION_FILE"`),
		Entry("spoiling one of its own entries", `sed -i '/Break it/s/^/x/' "$PI_SESSION_FILE"`),
	)

	It("reports damage to a Turn's last entry, which breaks no chain", func(ctx context.Context) {
		b = newBench(`"$REAL_PI" "$@" >"$0.out"; sed -i '$s/^/x/' "$PI_CODING_AGENT_DIR.jsonl"; cat "$0.out"`)
		_, err := b.run(ctx, "Hello.")
		Expect(err).To(failWith(reason.ResumeRefused, "last entry"))
	})

	It("refuses when the work directory is lost", func(ctx context.Context) {
		b.succeed(ctx, "Hello.")
		Expect(os.RemoveAll(b.turn.WorkDir)).To(Succeed())
		_, err := b.run(ctx, "Refused.")
		Expect(err).To(failWith(reason.ResumeRefused, "work directory"))
	})

	It("keeps a refusal on Pi's stderr until a launch succeeds", func(ctx context.Context) {
		b = newBench(`[ -e "$0.spoil" ] && exec "$REAL_PI" "$@" --session "$0.spoil"; exec "$REAL_PI" "$@"`)
		spoiled := b.write("pi.spoil", "not a conversation\n")
		_, err := b.run(ctx, "Refused.")
		Expect(err).To(failWith(reason.ResumeRefused, "not a valid pi session"))
		Expect(b.continuity(ctx)).To(HaveField("Reason", reason.ResumeRefused))

		b.write("pi.spoil", "")
		_, err = b.run(ctx, "Elsewhere.")
		Expect(err).To(failWith(reason.ResumeRefused, "Pi opened the conversation"))

		Expect(os.Remove(spoiled)).To(Succeed())
		b.succeed(ctx, "Hello.")
		Expect(b.continuity(ctx)).To(HaveField("Reason", reason.Verified))
	})

	It("refuses a data directory that has moved, and forks from it", func(ctx context.Context) {
		b.succeed(ctx, "Remember me.")
		moved := GinkgoT().TempDir()
		Expect(os.Rename(filepath.Join(b.dir, "pi-sessions"), filepath.Join(moved, "pi-sessions"))).To(Succeed())
		b.options.DataDir = moved
		_, err := b.run(ctx, "Refused.")
		Expect(err).To(failWith(reason.ResumeRefused, "has moved"))

		b.turn.Session = "sess_2"
		fork := engine.Fork{Source: "sess_1", Session: "sess_2", WorkDir: b.turn.WorkDir}
		Expect(b.Fork(ctx, fork, func() error { return nil })).To(Succeed())
		b.succeed(ctx, "And now?")
		Expect(b.model.Requests("And now?")[0].Body).To(ContainSubstring("Remember me."))
	})
})
