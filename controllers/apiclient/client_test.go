package apiclient

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/record"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/pkg/engine"
)

var _ = It("a reconciler cannot write a condition that it does not own", func(ctx context.Context) {
	before, session := &v1alpha1.Session{}, &v1alpha1.Session{}
	status.MarkReady(session, "")
	c := Client{ownedConditions: []string{v1alpha1.ConditionStalled}}
	Expect(c.SaveStatus(ctx, before, session)).To(MatchError(ContainSubstring("changed the condition Ready")))
	Expect(c.SaveStatus(ctx, session, before)).To(MatchError(ContainSubstring("changed the condition Ready")))
})

var _ = DescribeTable("a change of status is recorded", func(continuity string, want ...string) {
	before := &v1alpha1.Session{}
	status.ProjectSession(before, status.SessionFacts{})
	session := before.DeepCopy()
	status.ProjectSession(session, status.SessionFacts{Continuity: engine.Continuity{Reason: continuity, Message: "Why."}})

	recorder := record.NewFakeRecorder(10)
	Client{events: recorder}.recordChanges(before, session)
	close(recorder.Events)
	var recorded []string
	for event := range recorder.Events {
		recorded = append(recorded, event)
	}
	Expect(recorded).To(HaveExactElements(want))
},
	Entry("not at all if it is no news", reason.Verified),
	Entry("once, although it shows in two conditions", reason.ResumeRefused, "Warning pi_resume_refused Why."),
)
