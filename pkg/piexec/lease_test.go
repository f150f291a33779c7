package piexec

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const contenderVariable = "PILOOP_TEST_CONTENDER"

// With contenderVariable set, the test binary is a process that tries for the lease of each Session
// that it reads from stdin, and keeps those that it wins.
func init() {
	if dir := os.Getenv(contenderVariable); dir != "" {
		contender := New(Options{DataDir: dir, Host: os.Args[1]})
		for sessions := bufio.NewScanner(os.Stdin); sessions.Scan(); {
			fmt.Println(contender.Acquire(sessions.Text()) == nil)
		}
		os.Exit(0)
	}
}

func (b *bench) leasePath() string { return b.files(b.turn.Session).lease }

func (b *bench) plantLease(owner, host string, pid int, left time.Duration) {
	GinkgoHelper()
	record := leaseRecord{Version: 1, OwnerID: owner, Host: host, PID: pid, ExpiresAt: time.Now().Add(left)}
	content, err := json.MarshalIndent(record, "", "  ")
	Expect(err).NotTo(HaveOccurred())
	b.write(filepath.Join("pi-sessions", filepath.Base(b.leasePath())), string(content))
}

const deadPID = 1<<31 - 2

var _ = Describe("the lease", func() {
	var b *bench
	BeforeEach(func() { b = newBench(rig.SpyScript) })

	// whileRunning calls the function when Pi has sent its request, and returns how the Turn ended.
	whileRunning := func(ctx context.Context, do func(release func())) error {
		hold, ended := make(chan struct{}), make(chan error, 1)
		go func() {
			_, err := b.run(ctx, b.model.On("Hold.", scripted.Reply{Chunks: []string{"ok"}, Hold: hold}))
			ended <- err
		}()
		Eventually(ctx, b.model.AllRequests).ShouldNot(BeEmpty())
		do(func() { close(hold) })
		return <-ended
	}

	It("is held, in the documented format, for as long as the child lives", func(ctx context.Context) {
		Expect(whileRunning(ctx, func(release func()) {
			defer release()
			content, err := os.ReadFile(b.leasePath())
			Expect(err).NotTo(HaveOccurred())
			const at = `"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"`
			Expect(string(content)).To(MatchRegexp(`^{"version":1,"ownerId":"[\w-]+","pid":%d,"host":"here",`+
				`"acquiredAt":%[2]s,"heartbeatAt":%[2]s,"expiresAt":%[2]s}$`, os.Getpid(), at))
			Expect(os.Stat(b.leasePath())).To(HaveField("Mode()", os.FileMode(0o600)))
			Expect(New(b.options).Acquire(b.turn.Session)).To(failWith(reason.SessionBusy))
		})).To(Succeed())
		Expect(b.leasePath()).NotTo(BeAnExistingFile())
	}, SpecTimeout(time.Minute))

	It("outlives its expiry while its owner does, as across a sleep, and is then renewed", func(ctx context.Context) {
		Expect(whileRunning(ctx, func(release func()) {
			defer release()
			slept, err := readLease(b.leasePath())
			Expect(err).NotTo(HaveOccurred())
			slept.HeartbeatAt, slept.ExpiresAt = slept.HeartbeatAt.Add(-time.Hour), slept.ExpiresAt.Add(-time.Hour)
			Expect(writeJSON(b.leasePath()+".slept", slept)).To(Succeed())
			Expect(os.Rename(b.leasePath()+".slept", b.leasePath())).To(Succeed())

			Expect(New(b.options).Acquire(b.turn.Session)).To(failWith(reason.SessionBusy))
			Eventually(ctx, readLease).WithArguments(b.leasePath()).Should(And(
				HaveField("OwnerID", slept.OwnerID),
				HaveField("ExpiresAt", BeTemporally("~", time.Now().Add(leaseDuration), 10*time.Second))))
		})).To(Succeed())
	}, SpecTimeout(time.Minute))

	It("stops the child of an owner that has lost it, and stays with the new owner", func(ctx context.Context) {
		Expect(whileRunning(ctx, func(func()) { b.plantLease("usurper", "there", 1, time.Hour) })).To(failWith(reason.LeaseLost))
		Expect(readLease(b.leasePath())).To(HaveField("OwnerID", "usurper"))
	}, SpecTimeout(time.Minute))

	It("goes with its Session, and so do the drafts that a crash has left", func(ctx context.Context) {
		Expect(b.run(ctx, "Hello.")).Error().NotTo(HaveOccurred())
		b.write("pi-sessions/sess_1.jsonl.new", "history")
		b.write("pi-sessions/sess_1.jsonl.lease.new", "{}")
		Expect(b.Delete(b.turn.Session)).To(Succeed())
		Expect(os.ReadDir(filepath.Dir(b.leasePath()))).To(BeEmpty())
	}, SpecTimeout(time.Minute))

	DescribeTable("of a live owner gives pi_session_busy, and nothing is touched", func(ctx context.Context, plant func()) {
		plant()
		before, err := os.ReadFile(b.leasePath())
		Expect(err).NotTo(HaveOccurred())
		_, err = b.run(ctx, "Hello.")
		Expect([]error{err, b.Delete(b.turn.Session)}).To(HaveEach(failWith(reason.SessionBusy)))
		Expect(os.ReadFile(b.leasePath())).To(Equal(before))
		Expect(os.ReadDir(filepath.Dir(b.leasePath()))).To(HaveLen(1))
	},
		Entry("on another machine", func() { b.plantLease("piloop-x", "there", deadPID, time.Hour) }),
		Entry("in another runtime on this machine", func() { b.plantLease("other", "here", os.Getpid(), time.Hour) }),
		Entry("that is still writing it", func() { b.write("pi-sessions/sess_1.jsonl.lease", `{"vers`) }),
	)

	DescribeTable("of a dead owner is recovered, with a notice for that Turn only", func(ctx context.Context, plant func()) {
		plant()
		Expect(b.succeed(ctx, "First.")[0]).To(And(HaveField("Type", events.ContinuityNotice), HaveField("Content", HaveLen(1))))
		Expect(b.continuity(ctx)).To(HaveField("Reason", reason.LeaseRecovered))
		Expect(rig.OfType(b.succeed(ctx, "Second."), events.ContinuityNotice)).To(BeEmpty())
		Expect(b.continuity(ctx)).To(HaveField("Reason", reason.Verified))
	},
		Entry("that let it expire", func() { b.plantLease("other", "there", 1, -time.Second) }),
		Entry("on this machine, unexpired, whose pid is in use again", func() { b.plantLease("piloop-x", "here", os.Getpid(), time.Hour) }),
		Entry("that left it half written", func() {
			Expect(os.Chtimes(b.write("pi-sessions/sess_1.jsonl.lease", ""), time.Time{}, time.Now().Add(-time.Hour))).To(Succeed())
		}),
	)

	It("is won by exactly one of the processes that race for it, fresh or expired", func(ctx context.Context) {
		var asks []io.Writer
		var answers []*bufio.Scanner
		for _, host := range []string{"here", "here", "there", "elsewhere"} {
			contender := exec.CommandContext(ctx, os.Args[0], host)
			contender.Env = []string{contenderVariable + "=" + b.dir}
			stdin, _ := contender.StdinPipe()
			stdout, _ := contender.StdoutPipe()
			Expect(contender.Start()).To(Succeed())
			defer func() { _, _ = stdin.Close(), contender.Wait() }()
			asks, answers = append(asks, stdin), append(answers, bufio.NewScanner(stdout))
		}
		for round := range 300 {
			if b.turn.Session = fmt.Sprint("sess_", round); round%2 == 1 {
				b.plantLease("other", "gone", 1, -time.Second)
			}
			for _, ask := range asks {
				fmt.Fprintln(ask, b.turn.Session)
			}
			var won []string
			for _, answer := range answers {
				Expect(answer.Scan()).To(BeTrue())
				won = append(won, answer.Text())
			}
			Expect(won).To(ConsistOf("true", "false", "false", "false"))
		}
	})
})
