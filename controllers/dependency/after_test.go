package dependency

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
)

// cacheBuilder lets index.Register add its indexes to a cache in memory.
type cacheBuilder struct{ *fake.ClientBuilder }

func (b cacheBuilder) IndexField(_ context.Context, kind client.Object, name string, keys client.IndexerFunc) error {
	b.WithIndex(kind, name, keys)
	return nil
}

func cacheOf(objects ...runtime.Object) client.Reader {
	GinkgoHelper()
	builder := cacheBuilder{fake.NewClientBuilder().WithScheme(kube.Scheme).WithRuntimeObjects(objects...)}
	Expect(index.Register(context.Background(), builder)).To(Succeed())
	return builder.Build()
}

// aTurn takes "session/name", its order in that Session, and the names in its spec.after.
func aTurn(path string, order int64, after ...v1alpha1.ObjectName) *v1alpha1.Turn {
	session, name, _ := strings.Cut(path, "/")
	turn := &v1alpha1.Turn{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	turn.Spec.SessionName = v1alpha1.ObjectName(session)
	turn.Spec.Prompt = "Go on."
	turn.Status.Order = order
	for _, name := range after {
		turn.Spec.After = append(turn.Spec.After, v1alpha1.Dependency{Name: name})
	}
	return turn
}

func ended(turn *v1alpha1.Turn, code, output string) *v1alpha1.Turn {
	status.ProjectTurn(turn, &events.TurnRecord{Reason: code, Output: output})
	return turn
}

var _ = DescribeTable("CheckAfter", func(ctx context.Context, want OmegaMatcher, turn *v1alpha1.Turn, others ...runtime.Object) {
	Expect(CheckAfter(ctx, cacheOf(append(others, turn.DeepCopy())...), turn)).To(want)
},
	Entry("passes after a success", Succeed(), aTurn("s/a", 1, "b"), ended(aTurn("t/b", 1), reason.Completed, "")),
	Entry("waits for a Turn that does not exist", have.Reason(reason.DependencyPending, "does not exist"), aTurn("s/a", 1, "b")),
	Entry("waits for an earlier Turn of its own Session", have.Reason(reason.DependencyPending, "yet to finish"),
		aTurn("s/a", 2, "b"), aTurn("s/b", 1)),
	Entry("fails for one failure, without waiting for the rest", have.Reason(reason.DependencyFailed, `"c"`, reason.TimedOut),
		aTurn("s/a", 1, "b", "c"), ended(aTurn("t/c", 1), reason.TimedOut, "")),
	Entry("finds a Turn after itself", have.Reason(reason.DependencyFailed, "a → a."), aTurn("s/a", 1, "a")),
	Entry("finds a cycle across Sessions", have.Reason(reason.DependencyFailed, "a → b → a."), aTurn("s/a", 1, "b"), aTurn("t/b", 1, "a")),
	Entry("finds a cycle through its own Session's order", have.Reason(reason.DependencyFailed, "a → b → a."),
		aTurn("s/a", 1, "b"), aTurn("s/b", 2)),
	Entry("finds a cycle through the order of two Sessions", have.Reason(reason.DependencyFailed, "a → d → c → b → a."),
		aTurn("s/a", 1, "d"), aTurn("s/b", 2), aTurn("t/c", 1, "b"), aTurn("t/d", 2)),
	Entry("sees no cycle through a Turn that comes later", have.Reason(reason.DependencyPending),
		aTurn("s/a", 1, "c"), aTurn("t/c", 1), aTurn("t/d", 2, "a")),
)

var _ = DescribeTable("Prompt", func(ctx context.Context, prompt string, want OmegaMatcher, others ...runtime.Object) {
	turn := aTurn("s/a", 1, "b")
	turn.Spec.Prompt = prompt
	expanded, err := Prompt(ctx, cacheOf(others...), turn)
	if err != nil {
		Expect(err).To(want)
	} else {
		Expect(expanded).To(want)
	}
},
	Entry("has the output in it", "Use {previous}.", Equal("Use this."), ended(aTurn("t/b", 1), reason.Completed, "this")),
	Entry("fails if it comes to nothing", "{previous}", have.Reason(reason.DependencyFailed, "blank"),
		ended(aTurn("t/b", 1), reason.Completed, " ")),
	Entry("fails if the dependency has been deleted", "Go on.", have.Reason(reason.DependencyFailed, "deleted")),
)
