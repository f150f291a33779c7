package cluster

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
)

// markReconciler gives its mark to each finished Turn that no node has marked: one that never started, or was stored before there
// were marks. It owns no condition.
type markReconciler struct{ api apiclient.Client }

func setupMark(mgr ctrl.Manager) error {
	api := apiclient.New(mgr, component, nil)
	needsWork := predicate.NewPredicateFuncs(func(object client.Object) bool { return needsMarking(object.(*v1alpha1.Turn)) })
	return apiclient.NewController(mgr, "turn-mark").
		For(&v1alpha1.Turn{}, builder.WithPredicates(needsWork)).
		Complete(reconcile.AsReconciler(api, markReconciler{api}))
}

func needsMarking(turn *v1alpha1.Turn) bool {
	return turn.Finished() && (!turn.Marked() || hasStrayFinalizer(turn))
}

// hasStrayFinalizer reports a finalizer that a copy of a running Turn has brought along. No node would ever remove it.
func hasStrayFinalizer(turn *v1alpha1.Turn) bool {
	return turn.Status.NodeName == "" && status.MayHaveProcesses(turn)
}

func (r markReconciler) Reconcile(ctx context.Context, turn *v1alpha1.Turn) (ctrl.Result, error) {
	if !needsMarking(turn) {
		return ctrl.Result{}, nil
	}
	return apiclient.Result(0, r.api.PatchMetadata(ctx, turn, func() {
		if !turn.Marked() {
			turn.Mark()
		}
		if hasStrayFinalizer(turn) {
			controllerutil.RemoveFinalizer(turn, v1alpha1.FinalizerProcesses)
		}
	}))
}
