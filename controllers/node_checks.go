package controllers

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

func (r *nodeAgentReconciler) checkEngines(ctx context.Context) (checks []v1alpha1.Check) {
	engines := r.node.Runner.Engines
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		version, err := engines[name].Check(ctx)
		failure, _ := errors.AsType[*engine.Error](err)
		checks = append(checks, newCheck(name, version, failure))
	}
	return checks
}

func (r *nodeAgentReconciler) checkModels(ctx context.Context, settings *v1alpha1.Settings) (checks []v1alpha1.ModelCheck, revision string, err error) {
	if settings == nil {
		return nil, "", nil
	}
	sources, failure := kube.Sources(ctx, r.live, r.node.Getenv)
	sources.Told = r.node.Endpoints.Cached
	for _, declared := range settings.Spec.Models {
		model, problem := plan.ResolveModel(declared, sources)
		checks = append(checks, v1alpha1.ModelCheck{Check: newCheck(declared.Name, "", problem), Values: model.Values()})
	}
	return checks, revisionOf(settings), failure()
}

func (r *nodeAgentReconciler) checkMachine() []v1alpha1.Check {
	workspaces := r.node.Runner.Workspaces
	var noGit, noStorage *engine.Error
	if confine.LookPath(workspaces.Host.Environment(), "git") == "" {
		noGit = engine.Errorf(reason.WorkspaceFailed, "There is no git on PATH, which repositories and diffs need. Install it.")
	}
	if err := workspaces.Check(); err != nil {
		noStorage = engine.Errorf(reason.StorageFailed, "%v. Free some space, repair its permissions, or use another --data-dir.", err)
	}
	return []v1alpha1.Check{newCheck("git", "", noGit), newCheck("data-directory", "", noStorage)}
}

func (r *nodeAgentReconciler) checkProtections() (checks []v1alpha1.Check) {
	for _, protection := range r.node.Runner.Workspaces.Host.Protections() {
		var missing *engine.Error
		if !protection.Active {
			missing = engine.Errorf(reason.ConfinementUnavailable, "The agent can %s. To prevent that, use %s.", protection.Without, protection.Needs)
		}
		checks = append(checks, newCheck(protection.Name, "", missing))
	}
	return checks
}

func newCheck(name, version string, problem *engine.Error) v1alpha1.Check {
	check := v1alpha1.Check{Name: name, Version: version, Ready: problem == nil}
	if problem != nil {
		check.Reason, check.Message = problem.Reason, clip.Middle(problem.Message, maxMessageBytes)
	}
	return check
}

// problemIn returns the failure of a check, if it has failed.
func problemIn(check v1alpha1.Check) *engine.Error {
	if check.Ready {
		return nil
	}
	return &engine.Error{Reason: check.Reason, Message: check.Message}
}
