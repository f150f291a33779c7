package nodeagent

import (
	"context"
	"maps"
	"os"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/printable"
)

// maxUnclaimed bounds status.unclaimed.
const maxUnclaimed = 16

func (r *nodeAgentReconciler) checkEngines(ctx context.Context) (checks []v1alpha1.Check) {
	engines := r.Node.Engines()
	for _, name := range slices.Sorted(maps.Keys(engines)) {
		version, err := engines[name].Check(ctx)
		check := status.NewCheck(name, err)
		check.Version = version
		checks = append(checks, check)
	}
	return checks
}

// updateModels resolves each model of the Settings, which may be nil.
func (r *nodeAgentReconciler) updateModels(ctx context.Context, agent *v1alpha1.NodeAgent, settings *v1alpha1.Settings) error {
	agent.Status.Models = nil
	agent.Status.CheckedSettings = ""
	if settings == nil {
		return nil
	}
	agent.Status.CheckedSettings = status.SettingsRevision(settings)
	for _, declared := range settings.Spec.Models {
		model, err := plan.ResolveModel(declared, r.sources(ctx))
		if _, isProblem := problem.As(err); err != nil && !isProblem {
			return err
		}
		check := v1alpha1.ModelCheck{Check: status.NewCheck(declared.Name, err), Values: model.Values()}
		agent.Status.Models = append(agent.Status.Models, check)
	}
	return nil
}

func (r *nodeAgentReconciler) checkMachine() []v1alpha1.Check {
	workspaces := r.Node.Workspaces()
	var gitErr error
	if confine.LookPath(workspaces.Host.Environment(), "git") == "" {
		gitErr = problem.New(reason.WorkspaceFailed, "There is no git on PATH, which repositories and diffs need. Install it.")
	}
	dataDirErr := r.checkDisk()
	if err := workspaces.Check(); err != nil && dataDirErr == nil {
		dataDirErr = problem.New(reason.StorageFailed, "%v. Repair that, or use another --data-dir.", err)
	}
	return []v1alpha1.Check{
		status.NewCheck("git", gitErr), status.NewCheck("data-directory", dataDirErr), status.NewCheck("event-log", r.Node.CheckLog()),
	}
}

// checkDisk reports as a fault of the node what its Turns only wait for.
func (r *nodeAgentReconciler) checkDisk() error {
	if err := r.Node.CheckRoom(); err != nil {
		return problem.New(reason.DiskFull, "%s", problem.Message(err))
	}
	return nil
}

func (r *nodeAgentReconciler) checkProtections() (checks []v1alpha1.Check) {
	for _, protection := range r.Node.Workspaces().Host.Protections() {
		var err error
		if !protection.Active {
			err = problem.New(reason.ConfinementUnavailable, "The agent can %s. To prevent that, use %s.",
				protection.Without, protection.Needs)
		}
		checks = append(checks, status.NewCheck(protection.Name, err))
	}
	return checks
}

// unclaimedWorkDirs returns the work directories of Sessions that were removed without this node.
func (r *nodeAgentReconciler) unclaimedWorkDirs(ctx context.Context) (dirs []string, err error) {
	workspaces := r.Node.Workspaces()
	onDisk := workspaces.Sessions() // Before the cache is read, because a new Session is in the cache before it is on disk.
	sessions, err := index.SessionsByNode.List(ctx, r.api, client.ObjectKey{Name: r.Name})
	if err != nil {
		return nil, err
	}
	claimed := map[string]bool{}
	for i := range sessions {
		claimed[sessions[i].Status.ID] = true
	}
	for _, id := range onDisk {
		if claimed[id] || len(dirs) == maxUnclaimed {
			continue
		}
		if _, err := os.Lstat(workspaces.Dir(id)); err == nil { // It may have been deleted in order meanwhile.
			dirs = append(dirs, printable.Text(workspaces.Dir(id)))
		}
	}
	return dirs, nil
}
