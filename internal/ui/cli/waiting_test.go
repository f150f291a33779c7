package cli

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/piloop/piloop/api/v1alpha1"
)

// waitState is a reason and a message that a Turn shows for some time.
type waitState struct {
	reason, message string
	lasts           time.Duration
}

var _ = DescribeTable("The notice of a wait", func(states []waitState, expected ...string) {
	clock := clocktesting.NewFakeClock(time.Unix(0, 0))
	var printed []string
	notice := &waitNotice{clock: clock, print: func(text string) { printed = append(printed, text) }}
	for _, state := range states {
		turn := &v1alpha1.Turn{}
		turn.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionSucceeded, Reason: state.reason, Message: state.message}}
		notice.update(turn)
		clock.Step(state.lasts)
	}
	notice.stop()
	clock.Step(time.Hour)
	Expect(printed).To(HaveExactElements(expected))
},
	Entry("is not printed while a new server and a new Session get ready", []waitState{
		{reason: "waiting_for_node", lasts: 1500 * time.Millisecond},
		{reason: "workspace_pending", lasts: time.Second},
	}),
	Entry("is printed once for a wait that lasts", []waitState{
		{reason: "pi_session_busy", message: "a", lasts: waitNoticeDelay},
		{reason: "pi_session_busy", message: "a", lasts: time.Minute},
	}, "pi_session_busy: a"),
	Entry("leaves out a short wait after a long one", []waitState{
		{reason: "workspace_pending", message: "a", lasts: time.Minute},
		{reason: "node_at_capacity", lasts: time.Millisecond},
	}, "workspace_pending: a"),
	Entry("is printed for a wait whose message keeps changing", []waitState{
		{reason: "pi_session_busy", message: "a", lasts: waitNoticeDelay / 2},
		{reason: "pi_session_busy", message: "b", lasts: waitNoticeDelay / 2},
		{reason: "pi_session_busy", message: "c", lasts: waitNoticeDelay},
	}, "pi_session_busy: b", "pi_session_busy: c"))
