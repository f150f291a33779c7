package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/version"
)

// restartIfStale restarts a background server that lacks something which this terminal has, as after the user has exported
// a key or upgraded piloop. If a restart would harm other work, it only tells the user. The client lock must be held.
func (c *connection) restartIfStale(ctx context.Context, settings *v1alpha1.Settings, used ...v1alpha1.Model) error {
	if !c.isLocal() {
		return nil
	}
	stale := strings.Join(c.staleParts(ctx, settings, used), ", ")
	if stale == "" {
		return nil
	}
	stopping, err := c.stopIfHarmless(ctx, settings)
	if err != nil {
		return err
	}
	if !stopping {
		note(c.command, "The server does not have this terminal's %s. To give it that, run `piloop down` and start again.", stale)
		return nil
	}
	note(c.command, "Restarting the server with this terminal's %s.", stale)
	return c.ensureServer(local.ToWork)
}

// staleParts names what the models and the engine need, this terminal has, and the server lacks.
func (c *connection) staleParts(ctx context.Context, settings *v1alpha1.Settings, used []v1alpha1.Model) []string {
	needed := variablesOf(used)
	if c.lacksProgram(ctx, engineOf(settings)) {
		needed = append(needed, "PATH")
	}
	stale := c.info.Outdated(needed)
	if c.info.Version != version.String() {
		stale = append(stale, "version of piloop")
	}
	return stale
}

// stopIfHarmless asks the server to stop, unless other Sessions would lose something. It reports whether the server is stopping.
func (c *connection) stopIfHarmless(ctx context.Context, settings *v1alpha1.Settings) (bool, error) {
	if !c.info.Replaceable || c.info.HasVariableUnsetHere(variablesOf(settings.Spec.Models)) {
		return false, nil
	}
	uploading, err := c.uploadInProgress(ctx)
	if err != nil || uploading {
		return false, err
	}
	return local.StopIfIdle(ctx, c.dir)
}

// uploadInProgress reports whether another command may be uploading a checkout, which it does without the client lock.
func (c *connection) uploadInProgress(ctx context.Context) (bool, error) {
	var pending v1alpha1.SessionList
	if err := c.List(ctx, &pending, client.MatchingFields{"status.phase": string(v1alpha1.SessionPending)}); err != nil {
		return false, err
	}
	for _, session := range pending.Items {
		hasUpload := slices.ContainsFunc(session.Spec.Workspace.Repositories, func(r v1alpha1.Repository) bool { return r.Upload })
		expired := session.Status.Condition(v1alpha1.ConditionReady).Reason == reason.WorkspaceFailed
		if hasUpload && !expired {
			return true, nil
		}
	}
	return false, nil
}

// engineOf names the engine that new Sessions get.
func engineOf(settings *v1alpha1.Settings) string {
	return cmp.Or(settings.Spec.LoopEngine.Provider, engines.Default)
}

func variablesOf(all []v1alpha1.Model) []string {
	var names []string
	for _, model := range all {
		names = append(names, models.Variables(model, os.Getenv)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lacksProgram reports whether the engine needs a program that the server cannot run.
// It assumes so of a background server that has not reported yet, because restarting a new server costs little.
func (c *connection) lacksProgram(ctx context.Context, engine string) bool {
	if engines.Capabilities(engine).Program == "" {
		return false
	}
	var nodes v1alpha1.NodeAgentList
	if err := c.List(ctx, &nodes); err != nil {
		return false
	}
	for _, node := range nodes.Items {
		if check := node.Status.Engine(engine); check != nil {
			return !check.Ready
		}
	}
	return c.info.Replaceable
}
