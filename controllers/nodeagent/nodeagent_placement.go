package nodeagent

import (
	"context"
	"maps"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/problem"
)

// updatePlacement sets what the controller needs in order to bind Sessions to this node, and to reach it.
func (r *nodeAgentReconciler) updatePlacement(ctx context.Context, agent *v1alpha1.NodeAgent) error {
	// Both stay empty on a laptop.
	var kubernetesNode corev1.Node
	var member Member
	if r.Member != nil {
		member = *r.Member
		if err := r.api.Get(ctx, client.ObjectKey{Name: r.Name}, &kubernetesNode); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	agent.Status.Endpoint = member.Endpoint
	agent.Status.Labels = map[string]string{
		corev1.LabelHostname:   r.Name,
		corev1.LabelOSStable:   runtime.GOOS,
		corev1.LabelArchStable: runtime.GOARCH,
	}
	maps.Copy(agent.Status.Labels, kubernetesNode.Labels)

	if p, ok := problem.As(r.checkSchedulable(agent, &kubernetesNode, member.MinFreeBytes)); ok {
		status.Set(agent, v1alpha1.ConditionSchedulable, metav1.ConditionFalse, p.Reason, p.Message)
	} else {
		status.Set(agent, v1alpha1.ConditionSchedulable, metav1.ConditionTrue, reason.Ready, "The node takes new Sessions.")
	}
	return nil
}

func (r *nodeAgentReconciler) checkSchedulable(agent *v1alpha1.NodeAgent, kubernetesNode *corev1.Node, minFreeBytes int64) error {
	space, _ := r.Node.Workspaces().Space() // A disk that cannot be measured counts as full.
	switch {
	case agent.Spec.Unschedulable:
		return problem.New(reason.NodeUnschedulable, "The NodeAgent has spec.unschedulable. Set that to false to give it new Sessions.")
	case kubernetesNode.Spec.Unschedulable:
		return problem.New(reason.NodeUnschedulable, "The Kubernetes Node is cordoned. Uncordon it to give it new Sessions.")
	case space.Free < minFreeBytes:
		return problem.New(reason.DiskPressure,
			"The node has less free disk space than --min-free-disk (%s). Delete Sessions, or enlarge its disk.",
			resource.NewQuantity(minFreeBytes, resource.BinarySI))
	}
	return nil
}
