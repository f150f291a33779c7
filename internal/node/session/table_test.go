package session

import (
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
)

type fixedTurn events.TurnRecord

func (t fixedTurn) Snapshot() events.TurnRecord { return events.TurnRecord(t) }

var _ = Describe("a Session", func() {
	var table *Table
	var clock *clocktesting.FakeClock
	BeforeEach(func() {
		clock = clocktesting.NewFakeClock(time.Time{})
		table = NewTable(clock)
	})
	provisioning := func() { Expect(table.BeginProvisioning("s", false)).Error().To(Succeed()) }
	running := func() { Expect(table.BeginTurn("s", fixedTurn{Name: "first"}, false)).Error().To(Succeed()) }
	cleaningUp := func() {
		Expect(table.BeginTurn("s", fixedTurn{Name: "first", Leftover: "A process."}, false)).Error().To(Succeed())
		table.BeginCleanup("s")
	}
	forkWaits := func() { table.AddFork("s", "fork") }
	uploading := func() { Expect(table.BeginUpload("s")).Error().To(Succeed()) }
	end := func() { table.ReturnToIdle("s") }

	DescribeTable("refuses a Turn", func(enter func(), code, words string) {
		enter()
		_, err := table.BeginTurn("s", fixedTurn{}, false)
		Expect(err).To(have.Reason(code, words))
	},
		Entry("while it is provisioned", provisioning, reason.WorkspacePending, "prepared"),
		Entry("while another runs", running, reason.SessionBusy, `"first"`),
		Entry("while another has processes", cleaningUp, reason.CleanupPending, "A process."),
		Entry("while a fork waits", forkWaits, reason.SessionBusy, `"fork"`),
		Entry("once it is deleted", func() { table.MarkDeleted("s") }, reason.Cancelled, "deleted"),
		Entry("while the node drains", func() { table.Drain() }, reason.NodeDraining, "stopping"),
		Entry("once the node has stopped", func() { table.Stop() }, reason.WaitingForNode, "stopped"),
	)

	DescribeTable("is not removed", func(enter, leave func()) {
		enter()
		_, begun := table.MarkDeleted("s")
		Expect(begun).To(BeFalse())
		leave()
		_, begun = table.MarkDeleted("s")
		Expect(begun).To(BeTrue())
		_, begun = table.MarkDeleted("s")
		Expect(begun).To(BeFalse(), "One removal is enough.")
	},
		Entry("while it is provisioned", provisioning, end),
		Entry("while a Turn runs", running, end),
		Entry("while a Turn has processes", cleaningUp, end),
		Entry("while a fork waits", forkWaits, func() { table.RemoveFork("s", "fork") }),
		Entry("while an upload arrives", uploading, func() { table.EndUpload("s") }),
	)

	It("lets forks copy it one at a time", func(ctx context.Context) {
		Expect(table.BeginCopy(ctx, "s")).To(Succeed())
		second := make(chan error, 1)
		go func() { second <- table.BeginCopy(ctx, "s") }()
		Consistently(second, 20*time.Millisecond).ShouldNot(Receive())
		end()
		Eventually(second).Should(Receive(Succeed()))
		Expect(table.Snapshot("s").State).To(Equal(Copying))
	})

	It("allows no transition that the diagram does not show", func() {
		provisioning()
		Expect(func() { table.BeginCleanup("s") }).To(PanicWith(ContainSubstring("from Provisioning to CleaningUp")))
	})

	It("takes no memory while it is idle, nor long after it is removed", func() {
		running()
		end()
		Expect(table.sessions).To(BeEmpty())
		table.MarkDeleted("s")
		table.EndRemoval("s")
		Expect(table.Snapshot("s").State).To(Equal(Removed))
		clock.Step(rememberRemovedFor)
		Expect(table.sessions).To(BeEmpty())
	})
})
