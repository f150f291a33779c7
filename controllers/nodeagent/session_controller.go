package nodeagent

import (
	"context"
	"errors"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// sessionConditions are owned by sessionReconciler once the Session is bound to its node.
var sessionConditions = []string{
	v1alpha1.ConditionReady, v1alpha1.ConditionStalled, v1alpha1.ConditionSessionBusy,
	v1alpha1.ConditionCleanupPending, v1alpha1.ConditionContinuity,
}

// sessionReconciler provisions and deletes the Sessions that are bound to this node, and writes their status.
type sessionReconciler struct{ reconciler }

func (r *sessionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.awaitRecovery(ctx); err != nil {
		return ctrl.Result{}, err
	}
	session, err := apiclient.Find[v1alpha1.Session](ctx, r.api, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	if session == nil || session.Status.NodeName != r.Name {
		r.rechecks.forget(req.NamespacedName)
		r.Node.StopWatchingForRestore(req.NamespacedName)
		return ctrl.Result{}, nil
	}
	if session.DeletionTimestamp != nil {
		return r.reconcileDeletion(ctx, session)
	}
	return r.saveStatus(ctx, session, r.provision(ctx, session))
}

func (r *sessionReconciler) reconcileDeletion(ctx context.Context, session *v1alpha1.Session) (ctrl.Result, error) {
	deleted, err := r.Node.DeleteSession(refOf(session))
	switch {
	case deleted:
		return apiclient.Result(0, r.api.RemoveFinalizer(ctx, session, v1alpha1.FinalizerWorkspace))
	case err != nil:
		return r.saveStatus(ctx, session, err)
	}
	return ctrl.Result{}, nil // The files are being removed, and there is nothing to show.
}

// saveStatus is updateStatus followed by the write.
func (r *sessionReconciler) saveStatus(ctx context.Context, session *v1alpha1.Session, workspaceErr error) (ctrl.Result, error) {
	before := session.DeepCopy()
	if err := r.updateStatus(ctx, session, workspaceErr); err != nil {
		return ctrl.Result{}, err
	}
	recheck := r.rechecks.after(client.ObjectKeyFromObject(session), mayWaitForSecret(session))
	return apiclient.Result(recheck, r.api.SaveStatus(ctx, before, session))
}

// mayWaitForSecret reports whether a change to a Secret or a ConfigMap could solve the Session's problem.
func mayWaitForSecret(session *v1alpha1.Session) bool {
	code := session.Status.Condition(v1alpha1.ConditionReady).Reason
	if isUnwatched(code) {
		return true
	}
	provisioningFailed := session.Status.WorkDir == "" && (code == reason.WorkspaceFailed || code == reason.InvalidConfiguration)
	repositories := session.Spec.Workspace.Repositories
	hasCredential := slices.ContainsFunc(repositories, func(r v1alpha1.Repository) bool { return r.SecretName != "" })
	hasSecretVariable := slices.ContainsFunc(session.Spec.Env, func(v v1alpha1.NamedValue) bool { return v.ValueFrom != nil })
	return provisioningFailed && (hasCredential || hasSecretVariable)
}

// updateStatus sets the Session's status, and tells the node what to expect of the Session next.
// workspaceErr says why the work directory is not ready, or why its deletion is not done.
func (r *sessionReconciler) updateStatus(ctx context.Context, session *v1alpha1.Session, workspaceErr error) error {
	facts, err := r.gatherFacts(ctx, session, workspaceErr)
	if err != nil {
		return err
	}
	planned, err := r.planNextTurn(ctx, session, facts)
	if p, ok := problem.As(err); ok {
		facts.PlanProblem = p
	} else if err != nil {
		return err
	}
	status.ProjectSession(session, facts)

	if status.IsTrue(session, v1alpha1.ConditionReady) {
		r.Node.SetNextPlan(session.ID(), &planned)
	} else {
		r.Node.SetNextPlan(session.ID(), nil)
	}
	if facts.Continuity.Reason == reason.ResumeRefused {
		r.Node.WatchForRestore(refOf(session))
	} else {
		r.Node.StopWatchingForRestore(client.ObjectKeyFromObject(session))
	}
	return nil
}

func (r *sessionReconciler) gatherFacts(ctx context.Context, session *v1alpha1.Session, workspaceErr error) (status.SessionFacts, error) {
	key := client.ObjectKeyFromObject(session)
	workspaceProblem, isProblem := problem.As(workspaceErr)
	if workspaceErr != nil && !isProblem {
		return status.SessionFacts{}, workspaceErr
	}
	snapshot, err := r.Node.Session(ctx, refOf(session))
	if err != nil {
		return status.SessionFacts{}, err
	}
	unfinished, err := index.UnfinishedTurnsBySession.List(ctx, r.api, key)
	if err != nil {
		return status.SessionFacts{}, err
	}

	parentStoppedWaiting := session.Spec.Parent != nil && r.Node.Child(key) == nil
	facts := status.SessionFacts{
		Running:         snapshot.Running,
		Stopped:         session.Spec.Stopped || parentStoppedWaiting,
		Totals:          snapshot.Totals,
		LastSeq:         snapshot.LastSeq,
		DiskBytes:       snapshot.DiskBytes,
		Leftover:        snapshot.Leftover,
		Continuity:      snapshot.Continuity,
		UnfinishedTurns: unfinished,
	}
	switch {
	case workspaceErr == nil:
		facts.WorkDir = snapshot.WorkDir
		facts.Repositories = repositoriesOf(snapshot.Layout)
		if snapshot.DiskBytes == nil && session.Status.DiskUsage == nil {
			r.Node.Measure(refOf(session))
		}
	case errors.Is(workspaceErr, subagent.ErrNoParentWaits):
		facts.Stopped = true
	case errors.Is(workspaceErr, node.ErrSessionDataMissing):
		facts.Totals = nil
		facts.Continuity = engine.Continuity{Reason: workspaceProblem.Reason, Message: workspaceProblem.Message}
	default:
		facts.WorkspaceProblem = workspaceProblem
	}
	return facts, nil
}

// planNextTurn returns how the Session's next Turn would run, or the problem that would hold it back or fail it.
func (r *sessionReconciler) planNextTurn(ctx context.Context, session *v1alpha1.Session, facts status.SessionFacts) (plan.Plan, error) {
	inputs, err := r.readInputs(ctx, r.api, session)
	if err != nil {
		return plan.Plan{}, err
	}
	planned, err := plan.Resolve(inputs)
	if err != nil {
		return plan.Plan{}, err
	}
	agent, err := apiclient.Find[v1alpha1.NodeAgent](ctx, r.api, client.ObjectKey{Name: r.Name})
	if err != nil {
		return plan.Plan{}, err
	}
	if check := status.EngineCheck(agent, session.Status.Engine); !check.Ready {
		return plan.Plan{}, problem.New(check.Reason, "%s", check.Message)
	}
	if err := r.Node.Workspaces().CheckConfinement(planned.WorkspaceConfig); err != nil {
		return plan.Plan{}, err
	}
	if facts.Running || facts.Totals == nil { // A running Turn's last request may go past the budget, and still end well.
		return planned, nil
	}
	return planned, planned.Budget.Check(*facts.Totals)
}

func repositoriesOf(layout *workspace.Layout) (repositories []v1alpha1.RepositoryStatus) {
	if layout == nil {
		return nil
	}
	for _, checkout := range layout.Repositories {
		repositories = append(repositories,
			v1alpha1.RepositoryStatus{Name: checkout.Name, Commit: checkout.Commit, Missing: checkout.Missing})
	}
	return repositories
}
