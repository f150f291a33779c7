package cli

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
)

var _ = Describe("The result of a command that has run a Turn", func() {
	failed := v1alpha1.TurnStatus{Phase: v1alpha1.TurnFailed, FirstSeq: 1, LastSeq: 9}
	withLeftover := v1alpha1.TurnStatus{Phase: v1alpha1.TurnSucceeded, Observation: v1alpha1.Observation{Conditions: []metav1.Condition{
		{Type: v1alpha1.ConditionCleanupPending, Status: metav1.ConditionTrue, Reason: "cleanup_pending", Message: "Not yet gone."},
	}}}

	DescribeTable("is", func(status v1alpha1.TurnStatus, transcriptShown bool, expected types.GomegaMatcher) {
		turn := &v1alpha1.Turn{ObjectMeta: metav1.ObjectMeta{Name: "t"}, Status: status}
		outcome := metav1.Condition{Type: v1alpha1.ConditionSucceeded, Reason: "code", Message: "Why."}
		turn.Status.Conditions = append(turn.Status.Conditions, outcome)
		Expect(outcomeError(turn, transcriptShown)).To(expected)
	},
		Entry("success if the Turn has succeeded", v1alpha1.TurnStatus{Phase: v1alpha1.TurnSucceeded}, true, Succeed()),
		Entry("a failure if processes are left", withLeftover, true, MatchError("cleanup_pending: Not yet gone.")),
		Entry("silent about a failure that the transcript shows", failed, true, MatchError(errReported)),
		Entry("the failure if there was no transcript", failed, false, MatchError("code: Why.")),
		Entry("the failure if the last event was not stored",
			v1alpha1.TurnStatus{Phase: v1alpha1.TurnFailed, FirstSeq: 1}, true, MatchError("code: Why.")),
		Entry("the failure if the Turn never started",
			v1alpha1.TurnStatus{Phase: v1alpha1.TurnTimedOut}, true, MatchError("turn/t did not start. code: Why.")))
})

var _ = It("indents a child's lines, however they are split into writes", func() {
	var out strings.Builder
	indented := &indenter{out: &out}
	for _, piece := range []string{"one", " line\n\n", "next\n"} {
		fmt.Fprint(indented, piece)
	}
	Expect(out.String()).To(Equal("    one line\n\n    next\n"))
})
