package controllers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/pkg/engine"
)

// furnish gives a new Session its work directory, filled or forked, and says what that waits for.
func (a api) furnish(ctx context.Context, n Node, session *v1alpha1.Session) (*engine.Error, error) {
	if furnished, err := n.Runner.Furnished(ctx, session.ID()); furnished || err != nil {
		return nil, err
	}
	if session.Status.WorkDir != "" {
		return runner.ErrSessionLost, nil
	}
	order := runner.Order{Key: client.ObjectKeyFromObject(session), Session: session.ID(), Engine: session.Status.Engine}
	if order.IsChild = session.Spec.Parent != nil; order.IsChild {
		return n.Runner.Furnish(ctx, order), nil
	}
	complete := a.orderContents
	if session.Spec.ForkFrom != nil {
		complete = a.orderFork
	}
	if problem, err := complete(ctx, n, session, &order); problem != nil || err != nil {
		return problem, err
	}
	return n.Runner.Furnish(ctx, order), nil
}

func (a api) orderContents(ctx context.Context, n Node, session *v1alpha1.Session, order *runner.Order) (problem *engine.Error, err error) {
	if equality.Semantic.DeepEqual(session.Spec.Workspace, v1alpha1.Workspace{}) {
		return nil, nil
	}
	// Live, or two reconcilers with different views would keep replacing each other's order.
	if session, err = find[v1alpha1.Session](ctx, a.live, order.Key); session == nil || session.ID() != order.Session {
		return runner.ErrSessionDeleted, err
	}
	inputs, failure := a.planInputs(ctx, a.live, n, session)
	order.Contents, order.Sandbox, problem = plan.Workspace(inputs)
	for _, repository := range order.Contents.Repositories {
		if repository.Upload && !n.Runner.Workspaces.Workspace(order.Session, order.Sandbox).Uploaded(repository.Name) {
			problem = cmp.Or(problem, engine.Errorf(reason.WorkspacePending,
				"Repository %q has yet to be uploaded. If the piloop run that sends it has ended, delete the Session.", repository.Name))
		}
	}
	order.Revision = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, order.Contents, order.Sandbox.Env, order.Sandbox.Granted, order.Sandbox.HostRoots)))
	return cmp.Or(problem, asProblem(n.Runner.Workspaces.CheckConfinement(order.Sandbox))), failure()
}

func (a api) orderFork(ctx context.Context, n Node, session *v1alpha1.Session, order *runner.Order) (problem *engine.Error, err error) {
	source, err := find[v1alpha1.Session](ctx, a, sourceKey(session))
	if problem := forkable(session, source); problem != nil || err != nil {
		return problem, err
	}
	if !n.holds(source) {
		return engine.Errorf(reason.InvalidConfiguration, "Session %q is now on another node. Create this Session again.", source.Name), nil
	}
	if problem, err := n.furnishedSource(ctx, source); problem != nil || err != nil {
		return problem, err
	}
	order.SourceKey, order.Fork = sourceKey(session), &engine.Fork{Source: source.ID(), Session: session.ID()}
	if name := session.Spec.ForkFrom.TurnName; name != "" {
		order.Fork.TurnUID, problem, err = n.forkPoint(ctx, a, source, string(name))
	}
	return problem, err
}

// beginForks gives the forks that wait for this Session their chance before its next Turn, so that
// a fork as of one Turn does not get the files of the next.
func (a api) beginForks(ctx context.Context, n Node, source *v1alpha1.Session) error {
	var forks v1alpha1.SessionList
	err := a.List(ctx, &forks, client.InNamespace(source.Namespace), client.MatchingFields{sessionsBySource: source.Name})
	for i := range forks.Items {
		if fork := &forks.Items[i]; err == nil && fork.Spec.ForkFrom != nil && n.holds(fork) && !deleting(fork) && fork.Status.WorkDir == "" {
			_, err = a.furnish(ctx, n, fork)
		}
	}
	return err
}

// furnishedSource waits for a source that is itself still being made.
func (n Node) furnishedSource(ctx context.Context, source *v1alpha1.Session) (*engine.Error, error) {
	if furnished, err := n.Runner.Furnished(ctx, source.ID()); furnished || err != nil {
		return nil, err
	}
	if source.Status.WorkDir != "" {
		return engine.Errorf(reason.ResumeRefused, "The node has lost the files of Session %q. Restore its data directory, or create a Session that is no fork.", source.Name), nil
	}
	return engine.Errorf(reason.ForkPending, "Session %q has no work directory yet. The fork waits for that.", source.Name), nil
}

// forkPoint returns the UID of the source's Turn with this name, which may have been deleted since.
func (n Node) forkPoint(ctx context.Context, reader client.Reader, source *v1alpha1.Session, name string) (string, *engine.Error, error) {
	turn, err := find[v1alpha1.Turn](ctx, reader, client.ObjectKey{Namespace: source.Namespace, Name: name})
	if err != nil {
		return "", nil, err
	}
	record, err := n.Runner.Log.TurnNamed(ctx, source.ID(), name)
	switch {
	case err != nil:
		return "", nil, err
	case turn != nil && turn.SessionKey().Name == source.Name && !turn.Finished(), turn == nil && record == nil:
		return "", engine.Errorf(reason.ForkPending, "Turn %q of Session %q has yet to finish, or to be created. The fork waits for it.", name, source.Name), nil
	case record == nil:
		return "", engine.Errorf(reason.InvalidConfiguration,
			"spec.forkFrom.turnName is %q, which never ran in Session %q. Create this Session again with a Turn that did.", name, source.Name), nil
	}
	return record.UID, nil, nil
}

func sourceKey(session *v1alpha1.Session) client.ObjectKey {
	return client.ObjectKey{Namespace: session.Namespace, Name: session.Origin()}
}

// forkable says what a fork or a child waits for, as far as its source's resource tells.
func forkable(session, source *v1alpha1.Session) *engine.Error {
	switch name := session.Origin(); {
	case session.Spec.Parent != nil && (source == nil || deleting(source) || source.Status.NodeName == ""):
		return runner.ErrUnwanted
	case source == nil || deleting(source):
		return engine.Errorf(reason.SessionNotFound, "Session %q, which spec.forkFrom names, does not exist. Apply it.", name)
	case source.Spec.Parent != nil:
		return engine.Errorf(reason.InvalidConfiguration, "Session %q is a subagent's, which cannot be forked or have children. Name its parent instead.", name)
	case source.Status.NodeName == "":
		return engine.Errorf(reason.ForkPending, "Session %q has no node yet. The fork waits for that.", name)
	}
	return nil
}
