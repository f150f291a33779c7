package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// awaitGone returns the time at which it found the object gone.
func (c *cluster) awaitGone(resource client.Object) time.Time {
	GinkgoHelper()
	Eventually(func() error {
		_, err := c.current(resource)()
		return err
	}).Should(MatchError(apierrors.IsNotFound, "not found"))
	return time.Now()
}

var _ = onBuiltin("a time to live", func() {
	It("deletes a finished Turn, not before its time, and keeps its events", func() {
		session := shared.newSession()
		kept := shared.send(session, script())
		turn := rig.NewTurn(session, script())
		turn.Spec.TTLSecondsAfterFinished = new(int32(2))
		Expect(shared.RunTurn(withinAMinute(), turn)).To(Succeed())
		Expect(shared.awaitGone(turn)).To(BeTemporally(">=", turn.Status.FinishTime.Add(2*time.Second)))
		Expect(shared.eventsOf(turn)).To(HaveLen(6))
		Expect(shared.current(kept)()).To(have.Succeeded())
	})

	It("deletes a Session with its files once it is idle, and not while it runs a Turn", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{TTLSecondsAfterIdle: new(int32(0))})
		dataDir := shared.dataDirOf(session)
		running, release := shared.sendAndHold(session)
		Eventually(shared.current(session)).Should(HaveField("Status.IdleSince", BeNil()))
		Expect(shared.current(running)()).To(have.Running())
		release()
		shared.awaitGone(session)
		Expect(filepath.Join(dataDir, "workspaces", session.ID())).NotTo(BeAnExistingFile())
	})
})

var _ = onBuiltin("deleting a Session", func() {
	It("gives its disk space back, that of its events too", func() {
		c := up(newHost(), modelFlags()...)
		c.kubectl("patch", "settings", "default", "--type=json", "-p",
			`[{"op":"add","path":"/spec/models/0/contextWindow","value":100000000}]`)
		c.run(c.newSession(), script())
		used := func() int64 {
			bytes := disk.Bytes(ctx, c.DataDir())
			state, _ := filepath.Glob(filepath.Join(c.DataDir(), "state.db*"))
			for _, file := range state {
				info, err := os.Stat(file)
				Expect(err).NotTo(HaveOccurred())
				bytes -= disk.Allocated(info)
			}
			return bytes
		}
		before := used()
		session := c.newSession()
		Expect(c.run(session, script(scripted.Bash("head -c 5000000 /dev/urandom >large"), scripted.Say(strings.Repeat("long ", 1<<20))))).
			To(have.Succeeded())
		Expect(used()).To(BeNumerically(">", before+15<<20))
		c.kubectl("delete", "session", session.Name)
		Expect(used()).To(BeNumerically("<=", before))
	})
})
