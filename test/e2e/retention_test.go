package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// awaitGone returns when it saw that.
func (c *cluster) awaitGone(object client.Object) time.Time {
	GinkgoHelper()
	Eventually(func() error { _, err := c.current(object)(); return err }).Should(MatchError(apierrors.IsNotFound, "not found"))
	return time.Now()
}

var _ = everywhere("a time to live", func() {
	setTTL := func(session *v1alpha1.Session, seconds any) {
		shared.kubectl("patch", "session", session.Name, "--type=merge", "-p", fmt.Sprintf(`{"spec":{"ttlSecondsAfterIdle":%v}}`, seconds))
	}
	counting := HaveField("Status.IdleSince", Not(BeNil()))

	It("deletes a finished Turn, not before its time, and keeps its events", func() {
		session := shared.newSession()
		kept, turn := shared.send(session, script()), rig.NewTurn(session, script())
		turn.Spec.TTLSecondsAfterFinished = new(int32(2))
		Expect(shared.RunTurn(ctx, turn)).To(Succeed())
		Expect(shared.awaitGone(turn)).To(BeTemporally(">=", turn.Status.FinishTime.Add(2*time.Second)))
		Expect(shared.eventsOf(turn)).To(HaveLen(6))
		Expect(shared.current(kept)()).To(have.Succeeded())
	})

	It("is not counted for a Session while it is new, runs a Turn or holds one back", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{TTLSecondsAfterIdle: new(int32(0))})
		Eventually(shared.current(session)).Should(HaveField("Status.IdleSince.Time", BeTemporally(">", session.CreationTimestamp.Add(50*time.Second))))
		running, _ := shared.held(session)
		Eventually(shared.current(session)).ShouldNot(counting)
		waiting := shared.send(session, script())
		shared.kubectl("patch", "session", session.Name, "--type=merge", "-p", `{"spec":{"stopped":true}}`)
		shared.finished(running.Name)
		Eventually(shared.current(waiting)).Should(have.Waiting(reason.SessionStopped))
		Consistently(shared.current(session), 2*time.Second).ShouldNot(counting)

		shared.kubectl("patch", "session", session.Name, "--type=merge", "-p", `{"spec":{"stopped":false}}`)
		shared.awaitGone(session)
		Expect(model.Requests(waiting.Spec.Prompt)).To(HaveLen(1))
		Expect(session.Status.WorkDir).NotTo(BeAnExistingFile())
	})

	It("is not counted while a fork waits, and can be taken back", func() {
		source := shared.newSession()
		shared.run(source, script())
		setTTL(source, 3600)
		Eventually(shared.current(source)).Should(counting)
		setTTL(source, "null")
		Eventually(shared.current(source)).ShouldNot(counting)

		point := rig.NewTurn(source, script())
		point.Name, point.Spec.TTLSecondsAfterFinished = unique("point"), new(int32(0))
		fork := shared.fork(source.Name, point.Name)
		Eventually(shared.current(fork)).Should(unready(reason.ForkPending))
		setTTL(source, 0)
		Consistently(shared.current(source), 2*time.Second).ShouldNot(counting)
		Expect(shared.Create(ctx, point)).To(Succeed())
		shared.awaitGone(source)
		Expect(shared.memoryOf(fork)).To(ContainSubstring(point.Spec.Prompt))
	})
})

var _ = It("deleting a Session gives its disk space back, that of its events too", func() {
	c := up(newHost(), modelFlags()...)
	c.kubectl("patch", "settings", "default", "--type=json", "-p", `[{"op":"add","path":"/spec/models/0/contextWindow","value":100000000}]`)
	c.run(c.newSession(), script())
	used := func() int64 {
		state, _ := filepath.Glob(filepath.Join(c.DataDir(), "state.db*"))
		bytes := disk.Bytes(c.DataDir())
		for _, file := range state {
			bytes -= disk.Bytes(file)
		}
		return bytes
	}
	before, session := used(), c.newSession()
	Expect(c.run(session, script(scripted.Bash("head -c 5000000 /dev/urandom >large"), scripted.Say(strings.Repeat("long ", 1<<20))))).To(have.Succeeded())
	Expect(used()).To(BeNumerically(">", before+15<<20))
	c.kubectl("delete", "session", session.Name)
	Expect(used()).To(BeNumerically("<=", before))
})
