package node_test

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a node whose log is compared with the API", func() {
	// The log has one Turn, of six events and one request.
	kept := node.ShownTurn{UID: "kept", Name: "kept", Finished: true, FirstSeq: 1, LastSeq: 6, Spent: events.Totals{Requests: 1}}
	BeforeEach(func() {
		startNode(node.Limits{MaxTurns: 1})
		provisionSessions("a")
		Expect(run(aJob("a", "kept"))).To(HaveField("LastSeq", kept.LastSeq))
		Expect(n.Workspaces().NoteUnclaimed("a", "unclaimed")).To(Succeed())
		n.Close()
	})
	restart := func(lastSeq, requests int64, turns ...node.ShownTurn) node.SessionSnapshot {
		GinkgoHelper()
		startNode(node.Limits{MaxTurns: 1}, node.Shown{ID: "a", LastSeq: lastSeq, Spent: events.Totals{Requests: requests}, Turns: turns})
		snapshot, err := n.Session(ctx, ref("a"))
		Expect(err).NotTo(HaveOccurred())
		return snapshot
	}

	It("finds no loss if the API is behind, or if a Turn has died just before its claim", func() {
		Expect(restart(0, 0, node.ShownTurn{UID: "kept", Name: "kept"}, node.ShownTurn{UID: "unclaimed", Name: "unclaimed"})).
			To(And(HaveField("Continuity.Reason", reason.Verified), HaveField("LastSeq", kept.LastSeq)))
	})

	DescribeTable("goes on after what it has lost", func(lastSeq, requests int64, lost node.ShownTurn, words string, minSeq int) {
		for range 2 { // The second start finds nothing new.
			n.Close()
			snapshot := restart(lastSeq, requests, kept, lost)
			Expect(snapshot.Continuity).To(have.Reason(reason.TurnsLost, words))
			Expect(snapshot.Totals.Requests).To(BeEquivalentTo(4))
			lost.Finished = true // As the reconciler would show it.
		}
		Expect(run(aJob("a", "next")).FirstSeq).To(BeNumerically(">", minSeq))
		Expect(log.SessionTotals(ctx, "a", "")).To(HaveField("Requests", int64(5)))
		Expect(eventsOf("a", "")[6:8]).To(HaveExactElements(
			And(HaveField("Type", events.TurnsLost), HaveField("Follows", HaveValue(Equal(kept.LastSeq)))), HaveField("Turn", "next")))
	},
		Entry("a Turn that the Session's status had yet to show", int64(6), int64(1),
			node.ShownTurn{Name: "lost", Finished: true, FirstSeq: 7, LastSeq: 20, Spent: events.Totals{Requests: 3}}, "lost: lost.", 20),
		Entry("a Turn that has been deleted", int64(20), int64(4), node.ShownTurn{Finished: true}, "deleted since", 20),
		Entry("a Turn that was running", int64(9), int64(4), node.ShownTurn{Name: "lost", FirstSeq: 7}, "lost: lost.", 100_000),
		Entry("a Turn whose start was never shown", int64(6), int64(4), node.ShownTurn{UID: "lost", Name: "lost"}, "lost: lost.", 100_000),
	)

	It("refuses a Session of which the log has nothing", func() {
		Expect(log.DeleteSession("a")).To(Succeed())
		Expect(restart(0, 0)).To(And(HaveField("Continuity", have.Reason(reason.ResumeRefused, "events.db")), HaveField("Totals", BeNil())))
		Expect(n.StartTurn(aJob("a", "next"))).To(have.Reason(reason.ResumeRefused))
	})

	It("refuses it too if it was stored before there were notes of claims", func() {
		Expect(os.RemoveAll(filepath.Join(dataDir, "sessions", "a", "claims"))).To(Succeed())
		restart(6, 1, kept)
		n.Close()
		Expect(log.DeleteSession("a")).To(Succeed())
		Expect(restart(6, 1, kept).Continuity).To(have.Reason(reason.ResumeRefused))
	})
})
