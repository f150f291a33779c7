package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
)

// settingsReconciler is the Settings test: it sums up the checks of all nodes in Ready.
type settingsReconciler struct{ api }

func (r *settingsReconciler) setup(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).Named("settings").
		For(&v1alpha1.Settings{}).
		Watches(&v1alpha1.NodeAgent{}, handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: settingsKey}}
		})).
		WithOptions(options()).
		Complete(r)
}

func (r *settingsReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	settings, err := find[v1alpha1.Settings](ctx, r, req.NamespacedName)
	if settings == nil {
		return ctrl.Result{}, err
	}
	var nodes v1alpha1.NodeAgentList
	if err := r.List(ctx, &nodes); err != nil {
		return ctrl.Result{}, err
	}

	heard := slices.DeleteFunc(nodes.Items, func(node v1alpha1.NodeAgent) bool { return node.Silent() })
	slices.SortFunc(heard, func(a, b v1alpha1.NodeAgent) int { return cmp.Compare(a.Name, b.Name) })

	before := settings.DeepCopy()
	settings.Status.DefaultModel, settings.Status.Models = settings.Spec.Model("").Name, valuesInForce(settings, heard)
	observe(&settings.Status.Observation, settings.Generation).
		setReady(testSettings(settings, heard), "Every node can run the engine and resolve every model.")
	return resultOf(ctrl.Result{}, r.saveStatus(ctx, before, settings))
}

// valuesInForce takes each model's from the first node that has resolved it in these Settings.
func valuesInForce(settings *v1alpha1.Settings, nodes []v1alpha1.NodeAgent) (all []v1alpha1.ModelStatus) {
	for _, node := range nodes {
		for _, check := range node.Status.Models {
			taken := slices.ContainsFunc(all, func(model v1alpha1.ModelStatus) bool { return model.Name == check.Name })
			if !taken && check.Values != nil && node.Status.CheckedSettings == revisionOf(settings) {
				all = append(all, v1alpha1.ModelStatus{Name: check.Name, Values: check.Values})
			}
		}
	}
	return all
}

// testSettings names every failed check of every node, under the reason of the first.
func testSettings(settings *v1alpha1.Settings, nodes []v1alpha1.NodeAgent) *engine.Error {
	if len(nodes) == 0 {
		return errNoNode
	}

	var code string
	var findings []string
	var unchecked *engine.Error
	for _, node := range nodes {
		if node.Status.CheckedSettings != revisionOf(settings) {
			unchecked = engine.Errorf(reason.WaitingForNode, "Node %s has yet to check these Settings.", node.Name)
			continue
		}
		checks := []v1alpha1.Check{engineCheck(&node, settings.Spec.LoopEngine.Provider)}
		for _, model := range node.Status.Models {
			checks = append(checks, model.Check)
		}
		if ready := node.Status.Condition(v1alpha1.ConditionReady); ready.Reason == reason.ConfinementUnavailable {
			checks = append(checks, v1alpha1.Check{Reason: ready.Reason, Message: ready.Message})
		}
		for _, check := range checks {
			if !check.Ready {
				code, findings = cmp.Or(code, check.Reason), append(findings, fmt.Sprintf("Node %s: %s", node.Name, check.Message))
			}
		}
	}
	if findings == nil {
		return unchecked
	}
	return &engine.Error{Reason: code, Message: strings.Join(findings, "\n")}
}

func revisionOf(settings *v1alpha1.Settings) string {
	return fmt.Sprintf("%s/%d", settings.UID, settings.Generation)
}

func engineCheck(node *v1alpha1.NodeAgent, name string) v1alpha1.Check {
	if node != nil && node.Status.Engine(name) != nil {
		return *node.Status.Engine(name)
	}
	return v1alpha1.Check{Reason: reason.WaitingForNode, Message: fmt.Sprintf("The node has yet to check the engine %s.", name)}
}
