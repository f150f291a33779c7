package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/problem"
)

var demo = metav1.ObjectMeta{Namespace: "team", Name: "demo", UID: "uid"}

var demoKey = client.ObjectKey{Namespace: demo.Namespace, Name: demo.Name}

func newFakeClient(objects ...client.Object) *piloopclient.Client {
	byName := func(object client.Object) []string { return []string{object.GetName()} }
	builder := fake.NewClientBuilder().WithScheme(kube.Scheme).WithIndex(&v1alpha1.Turn{}, "metadata.name", byName)
	return &piloopclient.Client{WithWatch: builder.WithObjects(objects...).Build()}
}

var _ = Describe("CreateChild", func() {
	child := piloopclient.Child{
		Name: "demo", Parent: fullSession(), ParentTurn: "asking",
		Agent: "scout", Model: "cheap", Files: v1alpha1.FilesRead, Budget: v1alpha1.Budget{MaxTotalTokens: 5},
		Prompt: "Look.", Timeout: time.Minute,
	}
	failingWith := func(err error) client.Client {
		return interceptor.NewClient(newFakeClient(), interceptor.Funcs{
			Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error { return err },
		})
	}

	It("creates a Session that its parent owns and a Turn, and can be repeated", func(ctx context.Context) {
		c := newFakeClient()
		Expect(piloopclient.CreateChild(ctx, c, child)).To(Succeed())
		Expect(piloopclient.CreateChild(ctx, c, child)).To(Succeed())

		var session v1alpha1.Session
		Expect(c.Get(ctx, demoKey, &session)).To(Succeed())
		Expect(session.OwnerReferences).To(ConsistOf(HaveField("UID", child.Parent.UID)))
		Expect(session.Spec).To(Equal(v1alpha1.SessionSpec{
			AgentName: "scout", Model: "cheap", Budget: child.Budget, Env: child.Parent.Spec.Env,
			Parent: &v1alpha1.Parent{SessionName: "source", TurnName: "asking", Files: v1alpha1.FilesRead},
		}))
		var turn v1alpha1.Turn
		Expect(c.Get(ctx, demoKey, &turn)).To(Succeed())
		minute := &metav1.Duration{Duration: time.Minute}
		Expect(turn.Spec).To(Equal(v1alpha1.TurnSpec{SessionName: "demo", Prompt: "Look.", Timeout: minute, StartTimeout: minute}))
	})

	It("returns a problem at once if the server rejects the child", func(ctx context.Context) {
		forbidden := apierrors.NewForbidden(schema.GroupResource{}, "demo", errors.New("over quota"))
		err := piloopclient.CreateChild(ctx, failingWith(forbidden), child)
		Expect(problem.Is(err, reason.InvalidConfiguration)).To(BeTrue())
		Expect(err).To(MatchError(ContainSubstring("over quota")))
	})

	It("treats an outage as no rejection, and stops when its context ends", func(ctx context.Context) {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		err := piloopclient.CreateChild(ended, failingWith(apierrors.NewServiceUnavailable("away")), child)
		Expect(err).To(MatchError(ContainSubstring("its parent has ended")))
	})
})

var _ = Describe("A Session", func() {
	It("is found by its UID, and a later Session with its name is not", func(ctx context.Context) {
		c := newFakeClient(&v1alpha1.Session{ObjectMeta: demo})
		Expect(c.SessionWithUID(ctx, demoKey, demo.UID)).To(HaveField("Name", "demo"))
		Expect(c.SessionWithUID(ctx, demoKey, "earlier")).Error().To(MatchError(piloopclient.ErrSessionDeleted))
		Expect(newFakeClient().SessionWithUID(ctx, demoKey, "")).Error().To(MatchError(piloopclient.ErrSessionDeleted))
	})

	It("is read if another client has created it first", func(ctx context.Context) {
		session := piloopclient.NewSession(demoKey, "unused")
		Expect(newFakeClient(&v1alpha1.Session{ObjectMeta: demo}).CreateOrGetSession(ctx, session)).To(Succeed())
		Expect(session.UID).To(Equal(demo.UID))
	})
})

var _ = Describe("A Turn", func() {
	It("is named after its Session, and leaves unset timeouts to the API", func(ctx context.Context) {
		turn, err := newFakeClient().Send(ctx, &v1alpha1.Session{ObjectMeta: demo}, piloopclient.Message{Prompt: "Go.", Verify: "make"})
		Expect(err).NotTo(HaveOccurred())
		Expect(turn.Name).To(HavePrefix("demo-"))
		Expect(turn.Spec).To(Equal(v1alpha1.TurnSpec{SessionName: "demo", Prompt: "Go.", Verify: "make"}))
	})

	DescribeTable("has its prompt checked", func(prompt string, expected types.GomegaMatcher) {
		Expect(piloopclient.CheckPrompt(prompt)).To(expected)
	},
		Entry("at the limit", strings.Repeat("a", v1alpha1.MaxPromptBytes), Succeed()),
		Entry("over the limit", strings.Repeat("a", v1alpha1.MaxPromptBytes+1), MatchError(ContainSubstring("over 512 KiB"))),
		Entry("blank", " \n", MatchError(ContainSubstring("blank"))),
		Entry("in another encoding", "caf\xe9", MatchError(ContainSubstring("not UTF-8"))))

	It("is not awaited once a later Turn has its name", func(ctx context.Context) {
		earlier := &v1alpha1.Turn{ObjectMeta: demo}
		earlier.UID = "earlier"
		c := newFakeClient(&v1alpha1.Turn{ObjectMeta: demo})
		Expect(c.Await(ctx, earlier, earlier.Finished)).To(MatchError(piloopclient.ErrTurnDeleted))
	})

	It("sorts last while it has no order", func() {
		withOrder := func(order int64) *v1alpha1.Turn { return &v1alpha1.Turn{Status: v1alpha1.TurnStatus{Order: order}} }
		turns := []*v1alpha1.Turn{withOrder(0), withOrder(2), withOrder(1)}
		slices.SortFunc(turns, piloopclient.CompareOrder)
		Expect(turns).To(HaveExactElements(withOrder(1), withOrder(2), withOrder(0)))
	})
})

var _ = Describe("Decide", func() {
	call := &v1alpha1.Approval{ToolUseID: "sevt_A", Tool: "bash", Input: "{}"}
	allow := v1alpha1.Decision{ToolUseID: "sevt_A", Result: v1alpha1.Allow}
	turnWith := func(call *v1alpha1.Approval, decision *v1alpha1.Decision) *v1alpha1.Turn {
		return &v1alpha1.Turn{ObjectMeta: demo, Spec: v1alpha1.TurnSpec{Decision: decision}, Status: v1alpha1.TurnStatus{Approval: call}}
	}

	It("records the decision on the waiting call", func(ctx context.Context) {
		turn := turnWith(call, nil)
		c := newFakeClient(turn)
		Expect(c.Decide(ctx, demoKey, allow)).To(Succeed())
		Expect(c.Get(ctx, demoKey, turn)).To(Succeed())
		Expect(turn.Spec.Decision).To(Equal(&allow))
	})

	DescribeTable("refuses", func(ctx context.Context, turn *v1alpha1.Turn, toolUseID, expected string) {
		err := newFakeClient(turn).Decide(ctx, demoKey, v1alpha1.Decision{ToolUseID: toolUseID, Result: v1alpha1.Deny})
		Expect(err).To(MatchError(ContainSubstring(expected)))
	},
		Entry("a second decision", turnWith(call, &allow), "sevt_A", "has been decided: allow"),
		Entry("a decision that names no call", turnWith(call, nil), "", "which is sevt_A:\nbash {}"),
		Entry("a Turn that waits with no call", turnWith(nil, nil), "", "waits for no decision"))
})
