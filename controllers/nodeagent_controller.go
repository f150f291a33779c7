package controllers

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/pkg/engine"
)

// recheckInterval is how soon the node notices that Pi was installed, replaced or removed.
const recheckInterval = 15 * time.Second

var errDraining = engine.Errorf(reason.NodeDraining, "The node agent is stopping, and lets its Turns finish. It takes work again when it is restarted.")

// nodeAgentReconciler keeps this node's NodeAgent, with the result of its checks.
type nodeAgentReconciler struct {
	api
	node Node
}

func (r *nodeAgentReconciler) setup(mgr ctrl.Manager) error {
	self := requestNamed(r.node.Name)
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{self}
	})
	watches := ctrl.NewControllerManagedBy(mgr).Named("nodeagent").
		Watches(&v1alpha1.NodeAgent{}, always).
		Watches(&v1alpha1.Settings{}, always).
		WatchesRawSource(r.node.answers(func(context.Context) []reconcile.Request { return []reconcile.Request{self} })).
		WatchesRawSource(source.Func(func(_ context.Context, queue queue) error {
			context.AfterFunc(r.node.Runner.Draining(), func() { queue.Add(self) })
			queue.Add(self)
			return nil
		}))
	if r.node.Member != nil {
		watches = watches.Watches(&corev1.Node{}, always)
	}
	return watches.WithOptions(options()).Complete(r)
}

func (r *nodeAgentReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	agent, err := find[v1alpha1.NodeAgent](ctx, r, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	if agent == nil {
		return ctrl.Result{}, client.IgnoreAlreadyExists(r.Create(ctx, &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: req.Name}}))
	}
	if member := r.node.Member; member != nil && agent.Silent() { // Or the controller would say so again.
		if err := member.Heartbeat.Renew(ctx); err != nil {
			return ctrl.Result{}, err
		}
	}
	settings, err := find[v1alpha1.Settings](ctx, r, settingsKey)
	if err != nil {
		return ctrl.Result{}, err
	}

	before, status := agent.DeepCopy(), &agent.Status
	status.Version, status.Capacity.Turns = r.node.Version, int32(r.node.Runner.MaxTurns)
	status.PID, status.Engines, status.Checks, status.Protections = os.Getpid(), r.checkEngines(ctx), r.checkMachine(), r.checkProtections()
	if status.Models, status.CheckedSettings, err = r.checkModels(ctx, settings); err != nil {
		return ctrl.Result{}, err
	}
	problem := asProblem(r.node.Runner.Workspaces.CheckConfinement(plan.Sandbox(settings)))
	if r.node.Runner.Draining().Err() != nil {
		problem = errDraining
	}
	observe(&status.Observation, agent.Generation).setReady(problem, "The node can run Turns.")
	if err := cmp.Or(r.describePlace(ctx, agent), r.findUnclaimed(ctx, status)); err != nil {
		return ctrl.Result{}, err
	}

	result := ctrl.Result{RequeueAfter: recheckInterval}
	if slices.ContainsFunc(status.Models, func(check v1alpha1.ModelCheck) bool { return check.Reason == reason.SecretNotFound }) {
		result.RequeueAfter = pollInterval
	}
	return resultOf(result, r.saveStatus(ctx, before, agent))
}
