package nodeagent

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/subagent"
	nodeturn "github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/problem"
)

var (
	errRecordLost = problem.New(reason.Interrupted,
		"The Turn had started, or was about to, but the node's log has no record of it, as after a restore from a back-up. "+
			"Send another Turn to go on.")
	errProvisional = problem.New(reason.WaitingForNode,
		"The server was started from a shell without Pi or the model's key. Run piloop down, and start it from one that has them.")
)

// start hands the Turn to the node, or returns the problem that keeps it from starting.
func (r *turnReconciler) start(ctx context.Context, turn *v1alpha1.Turn) error {
	if r.mayHaveRun(turn) {
		if err := status.CheckNotCancelled(turn); err != nil {
			return err
		}
		return errRecordLost
	}
	if err := status.CheckMayStillStart(turn, r.Clock.Now()); err != nil {
		return err
	}
	if err := r.Node.CheckEvents(turn.Status.SessionID); err != nil {
		return err
	}
	if turn.Spec.Steer {
		if err := r.steer(ctx, turn); err != nil {
			return err
		}
	}
	if err := r.checkFirstInSession(ctx, turn); err != nil {
		return err
	}
	job, err := r.newJob(ctx, turn)
	if err != nil {
		return err
	}
	return r.Node.StartTurn(job)
}

// mayHaveRun is for a Turn that the log does not have. One with the finalizer or the mark is certain not to have run only if the disk
// says so too, as it does after a crash between the finalizer and the claim. A disk that has been restored says nothing.
func (r *turnReconciler) mayHaveRun(turn *v1alpha1.Turn) bool {
	wasAboutToStart := status.MayHaveStarted(turn) || turn.Marked()
	return turn.Status.StartTime != nil || wasAboutToStart && !r.Node.Workspaces().IsUnclaimed(turn.Status.SessionID, string(turn.UID))
}

// checkFirstInSession returns a problem, which names the Turn just before this one, while an earlier Turn has not finished.
func (r *turnReconciler) checkFirstInSession(ctx context.Context, turn *v1alpha1.Turn) error {
	unfinished, err := index.UnfinishedTurnsBySession.List(ctx, r.api, turn.SessionKey())
	if err != nil {
		return err
	}
	var previous *v1alpha1.Turn
	for i := range unfinished {
		other := &unfinished[i]
		if dependency.ComesBefore(other, turn) && (previous == nil || dependency.ComesBefore(previous, other)) {
			previous = other
		}
	}
	if previous != nil {
		return dependency.Behind(previous)
	}
	return nil
}

// newJob reads from the API server and not from the cache, so that a Turn that is applied just after a change runs with that change.
func (r *turnReconciler) newJob(ctx context.Context, turn *v1alpha1.Turn) (nodeturn.Job, error) {
	session, err := sessionOf(ctx, r.api.Live, turn)
	if err != nil {
		return nodeturn.Job{}, err
	}
	if err := r.checkTakesTurn(session, turn); err != nil {
		return nodeturn.Job{}, err
	}
	planned, err := r.planTurn(ctx, session)
	if err != nil {
		return nodeturn.Job{}, err
	}
	if err := r.provision(ctx, session); err != nil {
		return nodeturn.Job{}, err
	}
	if err := r.beginForks(ctx, session); err != nil {
		return nodeturn.Job{}, err
	}
	if planned.Turn.Prompt, err = dependency.Prompt(ctx, r.api.Live, turn); err != nil {
		return nodeturn.Job{}, err
	}
	return nodeturn.Job{
		Key:          client.ObjectKeyFromObject(turn),
		UID:          turn.UID,
		SessionKey:   turn.SessionKey(),
		Created:      turn.CreationTimestamp.Time,
		Engine:       session.Status.Engine,
		Plan:         planned,
		Timeout:      turn.Spec.Timeout.Duration,
		Verify:       turn.Spec.Verify,
		IsChild:      session.Spec.Parent != nil,
		Steerable:    engines.Capabilities(session.Status.Engine).Steering,
		AddFinalizer: func(ctx context.Context) error { return r.addFinalizer(ctx, turn, session) },
		Children:     childAPI{client: r.watcher, parent: session, parentTurn: turn.DeepCopy(), budget: planned.Budget},
	}, nil
}

func (r *turnReconciler) checkTakesTurn(session *v1alpha1.Session, turn *v1alpha1.Turn) error {
	if session.Spec.Stopped {
		return problem.New(reason.SessionStopped, "Session %q is stopped. Set its spec.stopped to false to let the Turn run.", session.Name)
	}
	if session.Spec.Parent != nil && r.Node.Child(client.ObjectKeyFromObject(turn)) == nil {
		return subagent.ErrNoParentWaits
	}
	return nil
}

func (r *turnReconciler) planTurn(ctx context.Context, session *v1alpha1.Session) (plan.Plan, error) {
	inputs, err := r.readInputs(ctx, r.api.Live, session)
	if err != nil {
		return plan.Plan{}, err
	}
	if r.Provisional && (inputs.LacksVariables() || r.engineIsBroken(ctx, session.Status.Engine)) {
		return plan.Plan{}, errProvisional
	}
	inputs.Sources.Endpoint = r.Endpoints.ForTurn
	planned, err := plan.Resolve(inputs)
	if err != nil {
		return plan.Plan{}, err
	}
	return planned, r.Node.Workspaces().CheckConfinement(planned.WorkspaceConfig)
}

func (r *turnReconciler) engineIsBroken(ctx context.Context, name string) bool {
	engine := r.Node.Engines()[name]
	if engine == nil {
		return false
	}
	_, err := engine.Check(ctx)
	return err != nil
}

// addFinalizer tells the controller that the Turn may have started, and marks the Turn. The write fails if the Turn has changed since
// it was read, so a Turn that has been cancelled meanwhile does not start.
func (r *turnReconciler) addFinalizer(ctx context.Context, turn *v1alpha1.Turn, session *v1alpha1.Session) error {
	if err := r.Node.Workspaces().NoteUnclaimed(session.ID(), string(turn.UID)); err != nil {
		return problem.OrStorageFailed(err)
	}
	err := r.api.PatchMetadata(ctx, turn, func() {
		turn.Mark()
		controllerutil.AddFinalizer(turn, v1alpha1.FinalizerProcesses)
		_ = controllerutil.SetOwnerReference(session, turn, r.api.Scheme()) // They share a namespace and a scheme.
	})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return problem.New(reason.AccessDenied, "The cluster does not let the node add its finalizer to the Turn: %v. Allow that.", err)
	}
	return err
}
