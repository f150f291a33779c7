package cluster

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/test/have"
)

func aNode(name string, edits ...func(*v1alpha1.NodeAgent)) v1alpha1.NodeAgent {
	node := v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	node.Status.Capacity.Turns = 2
	node.Status.Engines = []v1alpha1.Check{{Name: v1alpha1.EnginePi, Ready: true}}
	status.MarkReady(&node, "")
	for _, edit := range edits {
		edit(&node)
	}
	return node
}

func cordoned(node *v1alpha1.NodeAgent) { node.Spec.Unschedulable = true }
func draining(node *v1alpha1.NodeAgent) {
	status.MarkNotReady(node, &problem.Problem{Reason: reason.NodeDraining})
}
func withoutPi(node *v1alpha1.NodeAgent) {
	node.Status.Engines[0] = v1alpha1.Check{Name: v1alpha1.EnginePi, Reason: reason.LaunchFailed}
}

var _ = Describe("a Session", func() {
	candidates := func(spec v1alpha1.SessionSpec, nodes ...v1alpha1.NodeAgent) ([]v1alpha1.NodeAgent, error) {
		return candidateNodes(&v1alpha1.Session{Spec: spec, Status: v1alpha1.SessionStatus{Engine: v1alpha1.EnginePi}}, nodes)
	}
	anywhere := v1alpha1.SessionSpec{}

	DescribeTable("gets only node a", func(spec v1alpha1.SessionSpec, nodes ...v1alpha1.NodeAgent) {
		Expect(candidates(spec, nodes...)).To(ConsistOf(HaveField("Name", "a")))
	},
		Entry("if no other is good", anywhere, aNode("a"), aNode("b", cordoned), aNode("c", draining), aNode("d", withoutPi)),
		Entry("if it selects that", v1alpha1.SessionSpec{NodeSelector: map[string]string{"name": "a"}}, aNode("a"), aNode("b")),
		Entry("if it names that, cordoned or not", v1alpha1.SessionSpec{NodeName: "a"}, aNode("a", cordoned), aNode("b")),
		Entry("if that is faulty and there is no other, so that its Turns name the fault", anywhere, aNode("a", withoutPi)),
	)

	DescribeTable("waits", func(words string, spec v1alpha1.SessionSpec, nodes ...v1alpha1.NodeAgent) {
		_, err := candidates(spec, nodes...)
		Expect(err).To(have.Reason(reason.WaitingForNode, words))
	},
		Entry("if there is no node", "No node agent is running", anywhere),
		Entry("if none matches", "spec.nodeName", v1alpha1.SessionSpec{NodeName: "other"}, aNode("a")),
		Entry("for a good node to return, and takes no faulty one", "1 with node_draining, 1 with pi_launch_failed", anywhere,
			aNode("a", draining), aNode("b", withoutPi)),
	)

	DescribeTable("goes to the node", func(loads map[string]load, want string) {
		large := func(node *v1alpha1.NodeAgent) { node.Status.Capacity.Turns = 8 }
		Expect(leastLoaded([]v1alpha1.NodeAgent{aNode("small"), aNode("large", large)}, loads)).To(Equal(want))
	},
		Entry("with the fewest active Sessions for each slot", map[string]load{"small": {1, 1}, "large": {3, 100}}, "large"),
		Entry("or else with the fewest Sessions for each slot", map[string]load{"small": {0, 1}, "large": {0, 5}}, "small"),
	)
})
