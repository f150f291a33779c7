package controllers

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/pkg/engine"
)

// start hands the Turn to the runner, or returns what keeps it from starting.
func (r *nodeTurnReconciler) start(ctx context.Context, turn *v1alpha1.Turn) (*engine.Error, error) {
	if turn.Status.StartTime != nil {
		return cmp.Or(withdrawal(turn), errRecordLost), nil
	}
	if problem := neverToStart(turn); problem != nil {
		return problem, nil
	}
	if problem, err := r.steer(ctx, turn); problem != nil || err != nil {
		return problem, err
	}
	previous, _, err := r.neighbours(ctx, turn.SessionKey(), turn.Status.Order)
	if err != nil {
		return nil, err
	}
	if previous != nil {
		return errBehind(previous), nil
	}

	early := r.holdEarly(ctx, turn.DeepCopy())
	job, session, problem, err := r.jobOf(ctx, turn)
	held := <-early
	if held != nil {
		turn.ObjectMeta = held.ObjectMeta
	}
	if problem == nil && err == nil {
		problem = r.node.Runner.Reserve(job.Key)
	}
	if problem == nil && err == nil && held == nil {
		problem, err = r.hold(ctx, turn, session)
	}
	if problem != nil || err != nil {
		return problem, err
	}
	return r.node.Runner.Start(ctx, job), nil
}

// holdEarly spares a Turn that is all but certain to start the wait for its reads. It yields the Turn
// if it has been held, and else nil.
func (r *nodeTurnReconciler) holdEarly(ctx context.Context, turn *v1alpha1.Turn) <-chan *v1alpha1.Turn {
	held := make(chan *v1alpha1.Turn, 1)
	go func() {
		defer close(held)
		session, _ := find[v1alpha1.Session](ctx, r, turn.SessionKey()) // Any failure shows on the ordinary way.
		if sessionGone(turn, session) != nil || !meta.IsStatusConditionTrue(session.Status.Conditions, v1alpha1.ConditionReady) ||
			r.node.Runner.Reserve(client.ObjectKeyFromObject(turn)) != nil {
			return
		}
		if problem, err := r.hold(ctx, turn, session); problem == nil && err == nil {
			held <- turn
		}
	}()
	return held
}

// jobOf reads past the cache, so that a Turn applied just after a change runs with that change.
func (r *nodeTurnReconciler) jobOf(ctx context.Context, turn *v1alpha1.Turn) (job runner.Job, session *v1alpha1.Session, problem *engine.Error, err error) {
	session, err = find[v1alpha1.Session](ctx, r.live, turn.SessionKey())
	if problem := cmp.Or(sessionGone(turn, session), sessionStopped(session)); problem != nil || err != nil {
		return job, nil, problem, err
	}
	job = runner.Job{
		Key: client.ObjectKeyFromObject(turn), SessionKey: turn.SessionKey(), UID: turn.UID, Created: turn.CreationTimestamp.Time,
		Engine: session.Status.Engine, Timeout: turn.Spec.Timeout.Duration, Verify: turn.Spec.Verify,
		Steerable: session.Status.Engine == v1alpha1.EngineBuiltin, IsChild: session.Spec.Parent != nil, Nursery: nursery{r.api, session},
	}
	if job.IsChild && !r.node.Runner.Awaits(job.Key) {
		return job, nil, runner.ErrUnwanted, nil
	}
	if job.Plan, problem, err = r.plan(ctx, session); problem == nil && err == nil {
		job.Turn.Prompt, problem, err = promptOf(ctx, r.live, turn)
	}
	return job, session, problem, err
}

// hold adds the finalizer, which says that the Turn may have started. The write fails unless the Turn is
// still as it was judged.
func (r *nodeTurnReconciler) hold(ctx context.Context, turn *v1alpha1.Turn, session *v1alpha1.Session) (*engine.Error, error) {
	err := r.editMetadata(ctx, turn, func() {
		controllerutil.AddFinalizer(turn, v1alpha1.FinalizerProcesses)
		_ = controllerutil.SetOwnerReference(session, turn, r.Scheme()) // They share a namespace and a scheme.
	})
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return engine.Errorf(reason.AccessDenied, "The cluster does not let the node add its finalizer to the Turn: %v. Allow that.", err), nil
	}
	return nil, err
}

// plan returns how the Session's next Turn runs, once the Session has all that it needs for one.
func (r *nodeTurnReconciler) plan(ctx context.Context, session *v1alpha1.Session) (plan.Plan, *engine.Error, error) {
	inputs, failure := r.planInputs(ctx, r.live, r.node, session)
	inputs.Told = r.node.Endpoints.ForTurn
	planned, problem := plan.Turn(inputs)
	if r.node.Provisional && r.node.lacksSomething(ctx, inputs) {
		problem = errProvisional
	}
	if problem = cmp.Or(problem, asProblem(r.node.Runner.Workspaces.CheckConfinement(planned.Sandbox))); problem != nil || failure() != nil {
		return planned, problem, failure()
	}
	problem, err := r.furnish(ctx, r.node, session)
	return planned, problem, cmp.Or(err, r.beginForks(ctx, r.node, session))
}

func (n Node) lacksSomething(ctx context.Context, in plan.Inputs) bool {
	if model := in.Model(); model != nil && len(in.Unset(*model)) > 0 {
		return true
	}
	var err error
	if known := n.Runner.Engines[in.Session.Status.Engine]; known != nil {
		_, err = known.Check(ctx)
	}
	return err != nil
}

func sessionGone(turn *v1alpha1.Turn, session *v1alpha1.Session) *engine.Error {
	if session == nil || deleting(session) || session.ID() != turn.Status.SessionID {
		return runner.ErrSessionDeleted
	}
	return nil
}

func sessionStopped(session *v1alpha1.Session) *engine.Error {
	if session == nil || !session.Spec.Stopped {
		return nil
	}
	return engine.Errorf(reason.SessionStopped, "Session %q is stopped. Set its spec.stopped to false to let the Turn run.", session.Name)
}
