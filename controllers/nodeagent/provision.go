package nodeagent

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/provision"
	nodesession "github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/problem"
)

// provision returns nil if the Session has its work directory. Otherwise it has the node work on that, and returns a problem.
func (r reconciler) provision(ctx context.Context, session *v1alpha1.Session) error {
	provisioned, err := r.Node.Provisioned(ctx, session.ID())
	if err != nil || provisioned {
		return err
	}
	if session.Status.WorkDir != "" {
		return node.ErrSessionDataMissing
	}
	engine, err := r.Node.Engine(session.Status.Engine)
	if err != nil {
		return err
	}

	key := client.ObjectKeyFromObject(session)
	request := provision.Request{Key: key, SessionID: session.ID(), Created: session.CreationTimestamp.Time, Engine: engine}
	switch {
	case session.Spec.Parent != nil:
		request.Child = r.Node.Child(key)
		if request.Child == nil {
			return subagent.ErrNoParentWaits
		}
	case session.Spec.ForkFrom != nil:
		request.Fork, err = r.resolveFork(ctx, session)
	case !equality.Semantic.DeepEqual(session.Spec.Workspace, v1alpha1.Workspace{}):
		err = r.addContents(ctx, &request)
	}
	if err != nil {
		return err
	}
	return r.Node.Provision(request)
}

// addContents reads from the API server. With the cache, the Turn and the Session reconciler could each have another version of
// the spec, and would keep cancelling each other's attempt.
func (r reconciler) addContents(ctx context.Context, request *provision.Request) error {
	session, err := apiclient.Find[v1alpha1.Session](ctx, r.api.Live, request.Key)
	if err != nil {
		return err
	}
	if session == nil || session.ID() != request.SessionID {
		return nodesession.ErrDeleted
	}
	inputs, err := r.readInputs(ctx, r.api.Live, session)
	if err != nil {
		return err
	}
	if request.Contents, request.WorkspaceConfig, err = plan.Workspace(inputs); err != nil {
		return err
	}
	return r.Node.Workspaces().CheckConfinement(request.WorkspaceConfig)
}

func (r reconciler) resolveFork(ctx context.Context, session *v1alpha1.Session) (*provision.Fork, error) {
	source, err := dependency.Origin(ctx, r.api, session)
	if err != nil {
		return nil, err
	}
	if err := r.checkCanCopy(ctx, source); err != nil {
		return nil, err
	}
	fork := &provision.Fork{SourceKey: client.ObjectKeyFromObject(source), SourceID: source.ID()}
	if name := session.Spec.ForkFrom.TurnName; name != "" {
		fork.TurnUID, err = r.forkPoint(ctx, source, string(name))
	}
	return fork, err
}

func (r reconciler) checkCanCopy(ctx context.Context, source *v1alpha1.Session) error {
	if source.Status.NodeName != r.Name {
		return problem.New(reason.InvalidConfiguration, "Session %q is now on another node. Create this Session again.", source.Name)
	}
	provisioned, err := r.Node.Provisioned(ctx, source.ID())
	switch {
	case err != nil || provisioned:
		return err
	case source.Status.WorkDir != "":
		return problem.New(reason.ResumeRefused,
			"The node has lost the files of Session %q. Restore its data directory, or create a Session that is no fork.", source.Name)
	}
	return problem.New(reason.ForkPending, "Session %q has no work directory yet. The fork waits for that.", source.Name)
}

// forkPoint returns the UID of the source's Turn with this name. That Turn's resource may have been deleted since it ran.
func (r reconciler) forkPoint(ctx context.Context, source *v1alpha1.Session, name string) (string, error) {
	turn, err := apiclient.Find[v1alpha1.Turn](ctx, r.api, client.ObjectKey{Namespace: source.Namespace, Name: name})
	if err != nil {
		return "", err
	}
	record, err := r.Node.Log().TurnNamed(ctx, source.ID(), name)
	if err != nil {
		return "", err
	}
	unfinished := turn != nil && turn.SessionKey().Name == source.Name && !turn.Finished()
	notCreated := turn == nil && record == nil
	if unfinished || notCreated {
		return "", problem.New(reason.ForkPending,
			"Turn %q of Session %q has yet to finish, or to be created. The fork waits for it.", name, source.Name)
	}
	if record == nil {
		return "", problem.New(reason.InvalidConfiguration,
			"spec.forkFrom.turnName is %q, which never ran in Session %q. Create this Session again with a Turn that did.",
			name, source.Name)
	}
	return record.UID, nil
}

// waitingForks returns this node's forks of the source that have no work directory yet.
func (r reconciler) waitingForks(ctx context.Context, source client.ObjectKey) ([]v1alpha1.Session, error) {
	forks, err := index.SessionsByOrigin.List(ctx, r.api, source)
	return slices.DeleteFunc(forks, func(fork v1alpha1.Session) bool {
		return fork.Spec.ForkFrom == nil || fork.Status.NodeName != r.Name || fork.DeletionTimestamp != nil || fork.Status.WorkDir != ""
	}), err
}

// beginForks lets the forks that wait for a Session go before its next Turn, so that a fork as of one Turn does not get the files
// of the next.
func (r reconciler) beginForks(ctx context.Context, source *v1alpha1.Session) error {
	forks, err := r.waitingForks(ctx, client.ObjectKeyFromObject(source))
	if err != nil {
		return err
	}
	for i := range forks {
		err := r.provision(ctx, &forks[i])
		if _, isProblem := problem.As(err); err != nil && !isProblem { // A fork's own reconcile shows its problem.
			return err
		}
	}
	return nil
}
