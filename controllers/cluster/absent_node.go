package cluster

import (
	"context"
	"errors"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
)

// showAbsence marks all that is bound to an absent node. For a lost node it also removes the finalizers that the node never will.
// One failed write does not keep the others from being tried.
func (r *livenessReconciler) showAbsence(ctx context.Context, absence status.Absence) (requeueAfter time.Duration, err error) {
	node := client.ObjectKey{Name: absence.Node}
	sessions, err := index.SessionsByNode.List(ctx, r.api, node)
	if err != nil {
		return 0, err
	}
	turns, err := index.OpenTurnsByNode.List(ctx, r.api, node)
	if err != nil {
		return 0, err
	}

	var failures []error
	for i := range sessions {
		failures = append(failures, client.IgnoreNotFound(r.markSession(ctx, &sessions[i], absence)))
	}
	for i := range turns {
		turn := &turns[i]
		failures = append(failures, client.IgnoreNotFound(r.markTurn(ctx, turn, absence)))
		if !turn.Finished() && !status.MayHaveProcesses(turn) {
			requeueAfter = apiclient.Sooner(requeueAfter, status.TimeLeftToStart(turn, r.clock.Now()))
		}
	}
	return requeueAfter, errors.Join(failures...)
}

func (r *livenessReconciler) markSession(ctx context.Context, before *v1alpha1.Session, absence status.Absence) error {
	session := before.DeepCopy()
	absence.MarkSession(session)
	if err := r.api.SaveStatus(ctx, before, session); err != nil {
		return err
	}
	if absence.Lost && session.DeletionTimestamp != nil {
		return r.api.RemoveFinalizer(ctx, session, v1alpha1.FinalizerWorkspace)
	}
	return nil
}

func (r *livenessReconciler) markTurn(ctx context.Context, before *v1alpha1.Turn, absence status.Absence) error {
	turn := before.DeepCopy()
	absence.MarkTurn(turn, r.clock.Now())
	if err := r.api.SaveStatus(ctx, before, turn); err != nil {
		return err
	}
	if absence.Lost {
		return r.api.RemoveFinalizer(ctx, turn, v1alpha1.FinalizerProcesses)
	}
	return nil
}
