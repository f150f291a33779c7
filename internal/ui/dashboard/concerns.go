package dashboard

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
)

// concern is something that needs a person. A condition's message has its cause and its remedy.
type concern struct {
	metav1.Condition
	Subject string
	// Link leads to its Session, if it has one.
	Link string
	// Asking is set for a call that waits for a decision.
	Asking *v1alpha1.Turn
}

// concerns ignores the filter, which must not hide them. Those with the widest effect come first.
func (d *Dashboard) concerns(ctx context.Context, sessions []v1alpha1.Session, turns []v1alpha1.Turn) []concern {
	var ofTurns, ofSessions []concern
	for i := range turns {
		turn := &turns[i]
		if state := (turnRow{turn}).State(); turn.Status.Approval != nil || reason.NeedsUser(state.Reason) || state.Reason == reason.SessionNotFound {
			c := concern{Condition: state, Subject: "turn/" + turn.Name, Link: d.link("sessions", turn.Namespace, turn.Spec.SessionName)}
			if turn.Status.Approval != nil {
				c.Asking = turn
			}
			ofTurns = append(ofTurns, c)
		}
	}
	grave := []string{reason.CleanupPending, reason.ResumeRefused, reason.NodeLost, reason.StorageFailed}
	if !d.mirror.seesNodes { // Else it is told once, for the node.
		grave = append(grave, reason.NodeUnreachable, reason.ConfinementUnavailable, reason.SettingsNotFound)
	}
	for i := range sessions {
		for _, notice := range (sessionRow{Session: &sessions[i]}).Notices() {
			if session := &sessions[i]; slices.Contains(grave, notice.Reason) {
				ofSessions = append(ofSessions, concern{Condition: notice, Subject: "session/" + session.Name, Link: d.link("sessions", session.Namespace, session.Name)})
			}
		}
	}
	all := [][]concern{d.installationConcerns(ctx), ofTurns, ofSessions}
	for _, group := range all {
		slices.SortFunc(group, func(a, b concern) int {
			return cmp.Or(a.LastTransitionTime.Compare(b.LastTransitionTime.Time), cmp.Compare(a.Link+a.Subject, b.Link+b.Subject))
		})
	}
	return slices.Concat(all...)
}

func (d *Dashboard) installationConcerns(ctx context.Context) (all []concern) {
	if !d.mirror.seesNodes {
		return nil
	}
	var settings v1alpha1.SettingsList
	var nodes v1alpha1.NodeAgentList
	d.mirror.list(ctx, &settings)
	d.mirror.list(ctx, &nodes)
	for _, node := range nodes.Items {
		if ready := node.Status.Condition(v1alpha1.ConditionReady); ready.Status == metav1.ConditionFalse && ready.Reason != reason.NodeDraining {
			all = append(all, concern{Condition: ready, Subject: "nodeagent/" + node.Name})
		}
	}
	test := metav1.Condition{Status: metav1.ConditionFalse, Reason: reason.SettingsNotFound, Message: problem.Message(plan.NoSettings)}
	if len(settings.Items) > 0 {
		test = settings.Items[0].Status.Condition(v1alpha1.ConditionReady)
	}
	if passing := test.Reason == reason.WaitingForNode && len(nodes.Items) > 0; test.Status == metav1.ConditionFalse && !passing {
		all = append(all, concern{Condition: test, Subject: "settings/" + v1alpha1.SettingsName})
	}
	return all
}
