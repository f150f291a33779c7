package nodeagent

import (
	"context"
	"os"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
)

// nodeAgentConditions are owned by nodeAgentReconciler while the node is not silent.
var nodeAgentConditions = []string{v1alpha1.ConditionReady, v1alpha1.ConditionStalled, v1alpha1.ConditionSchedulable}

// machineCheckInterval is how soon the node notices a change to its machine, such as a new Pi or a disk that fills up.
const machineCheckInterval = 15 * time.Second

var errDraining = problem.New(reason.NodeDraining,
	"The node agent is stopping, and lets its Turns finish. It takes work again when it is restarted.")

// nodeAgentReconciler creates this node's NodeAgent, and writes the results of its checks there.
type nodeAgentReconciler struct {
	reconciler
	// logChecked says that the whole log has been read. That is done once, before the first report.
	logChecked bool
}

func setupNodeAgent(mgr ctrl.Manager, shared reconciler) error {
	r := &nodeAgentReconciler{reconciler: shared.owning(mgr, nodeAgentConditions)}
	self := client.ObjectKey{Name: r.Name}
	atStartAndDrain := source.Func(func(_ context.Context, queue queue) error {
		enqueue := func() { queue.Add(reconcile.Request{NamespacedName: self}) }
		enqueue()
		context.AfterFunc(r.Node.Draining(), enqueue)
		return nil
	})
	controller := apiclient.NewController(mgr, "nodeagent").
		Watches(&v1alpha1.NodeAgent{}, apiclient.EnqueueKey(self)).
		Watches(&v1alpha1.Settings{}, apiclient.EnqueueKey(self)).
		WatchesRawSource(r.onEndpointUpdate(func(context.Context) []client.ObjectKey { return []client.ObjectKey{self} })).
		WatchesRawSource(r.onNodeChange(func(_ context.Context, changed change.Change) []client.ObjectKey {
			if changed.Node {
				return []client.ObjectKey{self}
			}
			return nil
		})).
		WatchesRawSource(atStartAndDrain)
	if r.Member != nil {
		controller = controller.Watches(&corev1.Node{}, apiclient.EnqueueKey(self))
	}
	return controller.Complete(r)
}

func (r *nodeAgentReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.awaitRecovery(ctx); err != nil {
		return ctrl.Result{}, err
	}
	agent, err := apiclient.Find[v1alpha1.NodeAgent](ctx, r.api, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	if agent == nil {
		agent = &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: r.Name}}
		return ctrl.Result{}, client.IgnoreAlreadyExists(r.api.Create(ctx, agent))
	}
	if r.Member != nil && agent.Silent() { // Without a fresh Lease, the controller would mark the node as silent again.
		if err := r.Member.Heartbeat.Renew(ctx); err != nil {
			return ctrl.Result{}, err
		}
	}

	before := agent.DeepCopy()
	if err := r.updateStatus(ctx, agent); err != nil {
		return ctrl.Result{}, err
	}
	lacksSecret := slices.ContainsFunc(agent.Status.Models, func(model v1alpha1.ModelCheck) bool { return isUnwatched(model.Reason) })
	requeueAfter := apiclient.Sooner(machineCheckInterval, r.rechecks.after(req.NamespacedName, lacksSecret))
	return apiclient.Result(requeueAfter, r.api.SaveStatus(ctx, before, agent))
}

func (r *nodeAgentReconciler) updateStatus(ctx context.Context, agent *v1alpha1.NodeAgent) error {
	settings, err := apiclient.Find[v1alpha1.Settings](ctx, r.api, piloopclient.SettingsKey)
	if err != nil {
		return err
	}
	if !r.logChecked {
		if err := r.Node.Log().Check(ctx); err != nil {
			return err
		}
		r.logChecked = true
	}
	agent.Status.Version = r.Version
	agent.Status.PID = os.Getpid()
	agent.Status.Capacity.Turns = int32(r.Node.MaxTurns())
	agent.Status.Engines = r.checkEngines(ctx)
	agent.Status.Checks = r.checkMachine()
	agent.Status.Protections = r.checkProtections()
	if agent.Status.Unclaimed, err = r.unclaimedWorkDirs(ctx); err != nil {
		return err
	}
	if err := r.updateModels(ctx, agent, settings); err != nil {
		return err
	}
	if err := status.SetReady(agent, r.checkReady(settings), "The node can run Turns."); err != nil {
		return err
	}
	return r.updatePlacement(ctx, agent)
}

func (r *nodeAgentReconciler) checkReady(settings *v1alpha1.Settings) error {
	if r.Node.Draining().Err() != nil {
		return errDraining
	}
	if err := r.Node.CheckLog(); err != nil {
		return err
	}
	if err := r.checkDisk(); err != nil {
		return err
	}
	return r.Node.Workspaces().CheckConfinement(plan.BaseConfig(settings))
}
