package nodeagent

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/pkg/events"
)

// bookingDelay lets one write to a Ledger cover many model requests.
const bookingDelay = time.Second

// ledgerReconciler adds the node's model requests to the Ledgers of their namespaces. It has one request, for all of them.
type ledgerReconciler struct{ reconciler }

func setupLedger(mgr ctrl.Manager, shared reconciler) error {
	r := ledgerReconciler{shared.owning(mgr, nil)}
	return apiclient.NewController(mgr, "node-ledger").
		WatchesRawSource(source.Func(func(_ context.Context, queue queue) error {
			queue.Add(ctrl.Request{})
			r.Node.OnChange(func(change.Change) { queue.AddAfter(ctrl.Request{}, bookingDelay) })
			return nil
		})).
		Complete(r)
}

func (r ledgerReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	unbooked, err := r.Node.Unbooked(ctx)
	if err != nil || len(unbooked) == 0 {
		return ctrl.Result{}, err
	}
	var failures []error
	for namespace, spendings := range unbooked {
		if err := r.book(ctx, namespace, spendings); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			failures = append(failures, err)
		}
	}
	// There may be more, or another node may have written first.
	return apiclient.Result(bookingDelay, errors.Join(failures...))
}

func (r ledgerReconciler) book(ctx context.Context, namespace string, spendings []events.Spending) error {
	ledger := &v1alpha1.Ledger{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: v1alpha1.LedgerName}}
	err := r.api.Live.Get(ctx, client.ObjectKeyFromObject(ledger), ledger)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	status.Book(ledger, r.Name, spendings, r.Clock.Now())
	if ledger.UID == "" {
		err = r.api.Create(ctx, ledger)
	} else {
		err = r.api.Update(ctx, ledger)
	}
	if err != nil && !namespaceIsGone(err) {
		return err
	}
	return r.Node.SetBooked(namespace, spendings[len(spendings)-1].Number)
}

func namespaceIsGone(err error) bool {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	missing := answered && apierrors.IsNotFound(err) && answer.ErrStatus.Details != nil && answer.ErrStatus.Details.Kind == "namespaces"
	return missing || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
