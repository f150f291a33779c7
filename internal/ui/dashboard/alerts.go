package dashboard

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
)

// alert is a condition that needs a person. Its message names the cause and the remedy.
type alert struct {
	metav1.Condition
	// Namespace is empty for a subject that has none.
	Namespace, Subject string
	Link               string
	// Session is set if it is the subject, which the user can then delete.
	Session *v1alpha1.Session
}

// alerts ignores the overview's filter, which must not hide them. The alerts with the widest effect come first.
func (d *Dashboard) alerts(ctx context.Context, sessions []v1alpha1.Session, turns []v1alpha1.Turn) []alert {
	ofSessions := d.sessionAlerts(sessions)
	groups := [][]alert{d.installationAlerts(ctx), ofSessions, d.turnAlerts(turns, ofSessions)}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b alert) int {
			return cmp.Or(a.LastTransitionTime.Compare(b.LastTransitionTime.Time),
				cmp.Compare(a.Namespace+a.Subject, b.Namespace+b.Subject))
		})
	}
	return slices.Concat(groups...)
}

// turnAlerts leaves out a Turn that waits for what its Session's alert says already.
func (d *Dashboard) turnAlerts(turns []v1alpha1.Turn, ofSessions []alert) []alert {
	var alerts []alert
	for i := range turns {
		turn := &turns[i]
		state := turnRow{Turn: turn}.State()
		if !reason.NeedsUser(state.Reason) && state.Reason != reason.SessionNotFound {
			continue
		}
		saysTheSame := func(a alert) bool {
			return a.Reason == state.Reason && client.ObjectKeyFromObject(a.Session) == turn.SessionKey()
		}
		if slices.ContainsFunc(ofSessions, saysTheSame) {
			continue
		}
		alerts = append(alerts, alert{Condition: state, Namespace: turn.Namespace, Subject: "turn/" + turn.Name, Link: d.turnLink(turn)})
	}
	return alerts
}

func (d *Dashboard) sessionAlerts(sessions []v1alpha1.Session) []alert {
	var alerts []alert
	for i := range sessions {
		session := &sessions[i]
		for _, notice := range (sessionRow{Session: session}).Notices() {
			if d.needsUser(session, notice.Reason) && !isSolvedByFork(session, notice, sessions) {
				alerts = append(alerts, alert{
					Condition: notice, Namespace: session.Namespace, Subject: "session/" + session.Name,
					Link: d.link("sessions", session.Namespace, session.Name), Session: session,
				})
			}
		}
	}
	return alerts
}

// needsUser reports whether a Session with this reason calls for an alert.
func (d *Dashboard) needsUser(session *v1alpha1.Session, code string) bool {
	switch {
	case code == reason.CleanupPending || code == reason.StorageFailed:
		return true
	case session.Spec.Stopped || session.DeletionTimestamp != nil: // The user has seen to it.
		return false
	case code == reason.ResumeRefused || code == reason.NodeLost:
		return true
	case slices.Contains([]string{reason.NodeUnreachable, reason.ConfinementUnavailable, reason.SettingsNotFound}, code):
		return !d.resources.clusterScope // Otherwise these are shown once, for the node or the Settings.
	}
	neverGetsReady := reason.NeedsUser(code) || code == reason.InvalidConfiguration || code == reason.SessionNotFound
	return session.Status.WorkDir == "" && neverGetsReady
}

// isSolvedByFork reports whether the user has forked a Session since it was refused, as the refusal advises.
func isSolvedByFork(session *v1alpha1.Session, notice metav1.Condition, all []v1alpha1.Session) bool {
	return notice.Reason == reason.ResumeRefused && slices.ContainsFunc(all, func(other v1alpha1.Session) bool {
		isFork := other.Spec.ForkFrom != nil && other.Namespace == session.Namespace && other.Origin() == session.Name
		return isFork && !other.CreationTimestamp.Before(&notice.LastTransitionTime)
	})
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
