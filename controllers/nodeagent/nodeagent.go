// Package nodeagent has the reconcilers of a node agent. They turn the resources that are bound to their node into commands for
// package node, and its snapshots into status.
package nodeagent

import (
	"errors"

	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/server/heartbeat"
)

// component is the source of the node agent's Events.
const component = "piloop-node"

// Options describe the node that the reconcilers work for.
type Options struct {
	Name    string
	Version string
	Node    *node.Node
	Clock   clock.PassiveClock
	// Getenv resolves the placeholders in Settings, and Endpoints knows what the models' endpoints have said.
	Getenv    func(name string) string
	Endpoints *models.Endpoints
	// Provisional says that the node agent was started only to look at something, perhaps from a shell without the keys or Pi.
	// A Turn that would fail for lack of those waits for a restart instead.
	Provisional bool
	// Member is nil for a node agent that shares its process with the controller.
	Member *Member
}

// Member is what a node agent needs in order to be part of a cluster.
type Member struct {
	Endpoint  v1alpha1.Endpoint
	Heartbeat *heartbeat.Heartbeat
	// MinFreeBytes is the free disk space below which the node gets no new Session.
	MinFreeBytes int64
}

// Setup adds the reconcilers to a manager.
func Setup(mgr ctrl.Manager, options Options) error {
	shared := reconciler{Options: options, recovery: &recovery{}}
	return errors.Join(setupNodeAgent(mgr, shared), setupSession(mgr, shared), setupTurn(mgr, shared), setupLedger(mgr, shared))
}

// reconciler is what the reconcilers have in common.
type reconciler struct {
	Options
	recovery *recovery
	// Each reconciler has its own.
	api      apiclient.Client
	rechecks *rechecks
}

// owning returns a copy for the reconciler that owns these conditions.
func (r reconciler) owning(mgr ctrl.Manager, conditions []string) reconciler {
	r.api = apiclient.New(mgr, component, conditions)
	r.rechecks = newRechecks(r.Clock)
	return r
}

func refOf(session *v1alpha1.Session) node.SessionRef {
	return node.SessionRef{Key: client.ObjectKeyFromObject(session), ID: session.ID(), Engine: session.Status.Engine}
}
