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

// alert is a condition that needs a person. Its message names the cause and the remedy.
type alert struct {
	metav1.Condition
	Subject string
	// Link leads to the subject's Session, if it has one.
	Link string
	// Asking is set for a Turn with a call that waits for a decision.
	Asking *v1alpha1.Turn
}

// alerts ignores the overview's filter, which must not hide them. The alerts with the widest effect come first.
func (d *Dashboard) alerts(ctx context.Context, sessions []v1alpha1.Session, turns []v1alpha1.Turn) []alert {
	groups := [][]alert{d.installationAlerts(ctx), d.turnAlerts(turns), d.sessionAlerts(sessions)}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b alert) int {
			return cmp.Or(a.LastTransitionTime.Compare(b.LastTransitionTime.Time), cmp.Compare(a.Link+a.Subject, b.Link+b.Subject))
		})
	}
	return slices.Concat(groups...)
}

func (d *Dashboard) turnAlerts(turns []v1alpha1.Turn) []alert {
	var alerts []alert
	for i := range turns {
		turn := &turns[i]
		state := turnRow{turn}.State()
		asking := turn.Status.Approval != nil
		if !asking && !reason.NeedsUser(state.Reason) && state.Reason != reason.SessionNotFound {
			continue
		}
		a := alert{Condition: state, Subject: "turn/" + turn.Name, Link: d.link("sessions", turn.Namespace, turn.Spec.SessionName)}
		if asking {
			a.Asking = turn
		}
		alerts = append(alerts, a)
	}
	return alerts
}

func (d *Dashboard) sessionAlerts(sessions []v1alpha1.Session) []alert {
	serious := []string{reason.CleanupPending, reason.ResumeRefused, reason.NodeLost, reason.StorageFailed}
	if !d.resources.clusterScope { // Otherwise these are shown once, for the node or the Settings.
		serious = append(serious, reason.NodeUnreachable, reason.ConfinementUnavailable, reason.SettingsNotFound)
	}
	var alerts []alert
	for i := range sessions {
		session := sessionRow{Session: &sessions[i]}
		for _, notice := range session.Notices() {
			if slices.Contains(serious, notice.Reason) {
				link := d.link("sessions", session.Namespace, session.Name)
				alerts = append(alerts, alert{Condition: notice, Subject: "session/" + session.Name, Link: link})
			}
		}
	}
	return alerts
}

func (d *Dashboard) installationAlerts(ctx context.Context) []alert {
	if !d.resources.clusterScope {
		return nil
	}
	var alerts []alert
	var nodes v1alpha1.NodeAgentList
	d.resources.listShared(ctx, &nodes)
	for _, node := range nodes.Items {
		ready := node.Status.Condition(v1alpha1.ConditionReady)
		if ready.Status == metav1.ConditionFalse && ready.Reason != reason.NodeDraining {
			alerts = append(alerts, alert{Condition: ready, Subject: "nodeagent/" + node.Name})
		}
	}

	var settings v1alpha1.SettingsList
	d.resources.listShared(ctx, &settings)
	ready := metav1.Condition{Status: metav1.ConditionFalse, Reason: reason.SettingsNotFound, Message: problem.Message(plan.ErrNoSettings)}
	if len(settings.Items) > 0 {
		ready = settings.Items[0].Status.Condition(v1alpha1.ConditionReady)
	}
	temporary := ready.Reason == reason.WaitingForNode && len(nodes.Items) > 0
	if ready.Status == metav1.ConditionFalse && !temporary {
		alerts = append(alerts, alert{Condition: ready, Subject: "settings/" + v1alpha1.SettingsName})
	}
	return alerts
}
