// Package controllers holds piloop's reconcilers, in two halves that share state only through the API.
//
// The controller pins a Session's engine, binds it to a node and orders its Turns. The node agent
// runs what is bound to it. A status has one writer at a time: the controller until it sets
// nodeName there, and from then on that node. The controller speaks for a node that is silent, and
// keeps the clock of a time to live.
package controllers

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/server/heartbeat"
)

const controllerName = "piloop-controller"

// workers is how many objects of a kind are reconciled at once. They mostly wait for the API server.
const workers = 8

// options retry a failure within seconds, so that status catches up soon after an outage.
func options() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](5*time.Millisecond, 5*time.Second),
	}
}

// Indexes of the cache. Each maps to the name of another object.
const (
	turnsBySession           = "session"
	unfinishedTurnsBySession = "unfinishedInSession"
	steeringTurnsBySession   = "steeringInSession"
	sessionsByAgent          = "agent"
	sessionsBySource         = "origin"
	waitingTurnsByDependency = "dependency"
	sessionsByNode           = "node"
	openTurnsByNode          = "openOnNode"
)

// SetupIndexes must be called once for a manager, whichever halves it runs.
func SetupIndexes(ctx context.Context, mgr ctrl.Manager) error {
	indexer := mgr.GetFieldIndexer()
	sessionName := func(o client.Object) []string { return []string{o.(*v1alpha1.Turn).SessionKey().Name} }
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.Turn{}, turnsBySession, sessionName),
		indexer.IndexField(ctx, &v1alpha1.Turn{}, unfinishedTurnsBySession, func(o client.Object) []string {
			if o.(*v1alpha1.Turn).Finished() {
				return nil
			}
			return sessionName(o)
		}),
		indexer.IndexField(ctx, &v1alpha1.Turn{}, steeringTurnsBySession, func(o client.Object) []string {
			if turn := o.(*v1alpha1.Turn); turn.Finished() || !turn.Spec.Steer {
				return nil
			}
			return sessionName(o)
		}),
		indexer.IndexField(ctx, &v1alpha1.Session{}, sessionsByAgent, func(o client.Object) []string {
			return []string{string(o.(*v1alpha1.Session).Spec.AgentName)}
		}),
		indexer.IndexField(ctx, &v1alpha1.Session{}, sessionsBySource, func(o client.Object) []string {
			if session := o.(*v1alpha1.Session); session.Origin() != "" {
				return []string{session.Origin()}
			}
			return nil
		}),
		indexer.IndexField(ctx, &v1alpha1.Turn{}, waitingTurnsByDependency, func(o client.Object) (names []string) {
			if turn := o.(*v1alpha1.Turn); !turn.Finished() && turn.Status.StartTime == nil {
				for _, dependency := range turn.Spec.After {
					names = append(names, string(dependency.Name))
				}
			}
			return names
		}),
		indexer.IndexField(ctx, &v1alpha1.Session{}, sessionsByNode, func(o client.Object) []string {
			return []string{o.(*v1alpha1.Session).Status.NodeName}
		}),
		indexer.IndexField(ctx, &v1alpha1.Turn{}, openTurnsByNode, func(o client.Object) []string {
			if turn := o.(*v1alpha1.Turn); !turn.Finished() || mayHaveProcesses(turn) || turn.Generation != turn.Status.ObservedGeneration {
				return []string{turn.Status.NodeName}
			}
			return nil
		}),
	)
}

// SetupController adds the reconcilers of which a cluster has one set.
func SetupController(mgr ctrl.Manager) error {
	api := newAPI(mgr, controllerName)
	return errors.Join(
		(&settingsReconciler{api}).setup(mgr),
		(&sessionReconciler{api: api}).setup(mgr),
		(&orderReconciler{api}).setup(mgr),
		(&retentionReconciler{api}).setup(mgr),
	)
}

// SetupLiveness adds to the controller what it needs where node agents can fail without it.
func SetupLiveness(mgr ctrl.Manager) error {
	return (&livenessReconciler{api: newAPI(mgr, controllerName)}).setup(mgr)
}

// Node is the machine that a node agent runs on.
type Node struct {
	Name    string
	Version string
	Runner  *runner.Runner
	Getenv  func(name string) string
	// Endpoints knows what the endpoints of models have told.
	Endpoints *models.Endpoints
	// Provisional says that the node agent was started only to look at something, perhaps from a shell
	// without the keys or Pi. A Turn that would fail for lack of those waits for a better start.
	Provisional bool
	// Member is nil for a node that shares its process with the controller.
	Member *Member
}

// Member is what a node needs to be one of a cluster.
type Member struct {
	Endpoint  v1alpha1.Endpoint
	Heartbeat *heartbeat.Heartbeat
	// MinFreeBytes is the free disk space below which the node gets no new Session.
	MinFreeBytes int64
}

// SetupNode adds the reconcilers of a node agent.
func SetupNode(mgr ctrl.Manager, node Node) error {
	api := newAPI(mgr, "piloop-node")
	return errors.Join(
		(&nodeAgentReconciler{api, node}).setup(mgr),
		(&nodeSessionReconciler{api, node}).setup(mgr),
		(&nodeTurnReconciler{api: api, node: node}).setup(mgr),
	)
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// changes wakes a reconciler for the objects that a change in the runner concerns.
func (n Node) changes(concerned func(context.Context, runner.Change) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, queue queue) error {
		n.Runner.OnChange(func(change runner.Change) {
			for _, request := range concerned(ctx, change) {
				if request.Name != "" {
					queue.AddAfter(request, change.Within)
				}
			}
		})
		return nil
	})
}

// answers wakes a reconciler when the endpoint of a model has answered.
func (n Node) answers(concerned func(context.Context) []reconcile.Request) source.Source {
	return source.Func(func(ctx context.Context, queue queue) error {
		n.Endpoints.OnUpdate(func() {
			for _, request := range concerned(ctx) {
				queue.Add(request)
			}
		})
		return nil
	})
}
