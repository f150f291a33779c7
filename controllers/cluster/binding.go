package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/problem"
)

var errNoNode = problem.New(reason.WaitingForNode, "No node agent is running. Start one: piloop up, or the DaemonSet in a cluster.")

// candidateNodes returns the nodes that may get the Session, or a problem that says why there is none.
//
// A Session never moves, so it waits for a good node. It gets a faulty node only if all that it matches are faulty, so that its
// Turns fail at once and name the fault.
func candidateNodes(session *v1alpha1.Session, nodes []v1alpha1.NodeAgent) ([]v1alpha1.NodeAgent, error) {
	if len(nodes) == 0 {
		return nil, errNoNode
	}
	matching := slices.DeleteFunc(slices.Clone(nodes), func(node v1alpha1.NodeAgent) bool { return !matches(session, &node) })
	if len(matching) == 0 {
		return nil, problem.New(reason.WaitingForNode, "No node agent matches the Session's spec.nodeName and spec.nodeSelector. "+
			"Correct them, or add such a node; see kubectl get nodeagents.")
	}

	var good, faulty []v1alpha1.NodeAgent
	nodesByReason := map[string]int{}
	for _, node := range matching {
		if code := unavailableReason(session, &node); code != "" {
			nodesByReason[code]++
		} else if code := faultReason(session, &node); code != "" {
			nodesByReason[code]++
			faulty = append(faulty, node)
		} else {
			good = append(good, node)
		}
	}
	if len(good) > 0 {
		return good, nil
	}
	if len(faulty) == len(matching) {
		return faulty, nil
	}

	var summary []string
	for _, code := range slices.Sorted(maps.Keys(nodesByReason)) {
		summary = append(summary, fmt.Sprint(nodesByReason[code], " with ", code))
	}
	return nil, problem.New(reason.WaitingForNode,
		"No node can take the Session now (%s). It goes on when one can; see kubectl describe nodeagents.", strings.Join(summary, ", "))
}

func matches(session *v1alpha1.Session, node *v1alpha1.NodeAgent) bool {
	if session.Spec.NodeName != "" && string(session.Spec.NodeName) != node.Name {
		return false
	}
	return labels.SelectorFromValidatedSet(session.Spec.NodeSelector).Matches(labels.Merge(node.Status.Labels, node.Labels))
}

// unavailableReason says why a node takes no new Session for now, although nothing may be wrong with it.
func unavailableReason(session *v1alpha1.Session, node *v1alpha1.NodeAgent) string {
	ready := node.Status.Condition(v1alpha1.ConditionReady)
	schedulable := node.Status.Condition(v1alpha1.ConditionSchedulable)
	switch {
	case ready.Reason == "" || ready.Reason == reason.NodeUnreachable || ready.Reason == reason.NodeDraining:
		return cmp.Or(ready.Reason, reason.WaitingForNode)
	case session.Spec.NodeName != "": // As for a pod, naming a node overrides its cordon.
		return ""
	case node.Spec.Unschedulable:
		return reason.NodeUnschedulable
	case schedulable.Status == metav1.ConditionFalse:
		return schedulable.Reason
	}
	return ""
}

// faultReason says why the Session's Turns could not run on a node.
func faultReason(session *v1alpha1.Session, node *v1alpha1.NodeAgent) string {
	if ready := node.Status.Condition(v1alpha1.ConditionReady); ready.Status != metav1.ConditionTrue {
		return ready.Reason
	}
	return status.EngineCheck(node, session.Status.Engine).Reason
}
