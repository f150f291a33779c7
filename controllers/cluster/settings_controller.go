package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/problem"
)

// settingsConditions are owned by settingsReconciler.
var settingsConditions = []string{v1alpha1.ConditionReady, v1alpha1.ConditionStalled}

// settingsReconciler sums up the checks of all nodes in the status of Settings.
type settingsReconciler struct{ api apiclient.Client }

func setupSettings(mgr ctrl.Manager) error {
	return apiclient.NewController(mgr, "settings").
		For(&v1alpha1.Settings{}).
		Watches(&v1alpha1.NodeAgent{}, apiclient.EnqueueKey(piloopclient.SettingsKey)).
		Complete(&settingsReconciler{apiclient.New(mgr, component, settingsConditions)})
}

func (r *settingsReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	settings, err := apiclient.Find[v1alpha1.Settings](ctx, r.api, req.NamespacedName)
	if err != nil || settings == nil {
		return ctrl.Result{}, err
	}
	var all v1alpha1.NodeAgentList
	if err := r.api.List(ctx, &all); err != nil {
		return ctrl.Result{}, err
	}
	nodes := slices.DeleteFunc(all.Items, func(node v1alpha1.NodeAgent) bool { return node.Silent() })
	slices.SortFunc(nodes, func(a, b v1alpha1.NodeAgent) int { return cmp.Compare(a.Name, b.Name) })

	before := settings.DeepCopy()
	settings.Status.DefaultModel = settings.Spec.Model("").Name
	settings.Status.Models = resolvedModels(settings, nodes)
	err = status.SetReady(settings, checkSettings(settings, nodes), "Every node can run the engine and resolve every model.")
	if err != nil {
		return ctrl.Result{}, err
	}
	return apiclient.Result(0, r.api.SaveStatus(ctx, before, settings))
}

// resolvedModels takes each model's values from the first node that has resolved it for these Settings.
func resolvedModels(settings *v1alpha1.Settings, nodes []v1alpha1.NodeAgent) (models []v1alpha1.ModelStatus) {
	seen := map[string]bool{}
	for _, node := range nodes {
		if node.Status.CheckedSettings != status.SettingsRevision(settings) {
			continue
		}
		for _, check := range node.Status.Models {
			if check.Values != nil && !seen[check.Name] {
				seen[check.Name] = true
				models = append(models, v1alpha1.ModelStatus{Name: check.Name, Values: check.Values})
			}
		}
	}
	return models
}

// checkSettings returns one problem that names every failed check of every node, under the reason of the first.
func checkSettings(settings *v1alpha1.Settings, nodes []v1alpha1.NodeAgent) error {
	if len(nodes) == 0 {
		return errNoNode
	}
	var codes, findings []string
	var unchecked error
	for _, node := range nodes {
		if node.Status.CheckedSettings != status.SettingsRevision(settings) {
			unchecked = problem.New(reason.WaitingForNode, "Node %s has yet to check these Settings.", node.Name)
			continue
		}
		for _, check := range failedChecks(settings, &node) {
			codes = append(codes, check.Reason)
			findings = append(findings, fmt.Sprintf("Node %s: %s", node.Name, check.Message))
		}
	}
	if len(findings) == 0 {
		return unchecked
	}
	return problem.New(codes[0], "%s", strings.Join(findings, "\n"))
}

func failedChecks(settings *v1alpha1.Settings, node *v1alpha1.NodeAgent) []v1alpha1.Check {
	checks := []v1alpha1.Check{status.EngineCheck(node, settings.Spec.LoopEngine.Provider)}
	for _, model := range node.Status.Models {
		checks = append(checks, model.Check)
	}
	if ready := node.Status.Condition(v1alpha1.ConditionReady); ready.Reason == reason.ConfinementUnavailable {
		checks = append(checks, v1alpha1.Check{Reason: ready.Reason, Message: ready.Message})
	}
	return slices.DeleteFunc(checks, func(check v1alpha1.Check) bool { return check.Ready })
}
