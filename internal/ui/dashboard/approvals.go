package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// approval is a call that waits for the user's decision.
type approval struct {
	Turn *v1alpha1.Turn
	*v1alpha1.Approval
	// Unread says that the status has cut the arguments, and the log has yet to give them whole. Failure says why it has not.
	Unread    bool
	Failure   string
	Arguments []argument

	stopReading context.CancelFunc
}

// approvalQueue has the approvals in the order in which they came, so that a new one never stands above an old one.
// A status cannot say that, since its times have only seconds.
type approvalQueue struct {
	mu      sync.Mutex
	waiting []*approval
}

func needsDecision(turn *v1alpha1.Turn) bool {
	call, decision := turn.Status.Approval, turn.Spec.Decision
	return call != nil && !turn.Spec.Cancel && (decision == nil || decision.ToolUseID != call.ToolUseID)
}

// approvals returns all calls that wait, oldest first.
func (d *Dashboard) approvals(ctx context.Context) []approval {
	queue := &d.approvalQueue
	queue.mu.Lock()
	defer queue.mu.Unlock()
	var asking v1alpha1.TurnList
	d.resources.listShared(ctx, &asking, client.MatchingFields{byAsking: "true"})
	for _, added := range queue.update(asking.Items) {
		if added.Unread {
			reading, stop := context.WithCancel(context.WithoutCancel(ctx))
			added.stopReading = stop
			go d.readArguments(reading, added)
		}
	}

	copies := make([]approval, len(queue.waiting))
	for i, each := range queue.waiting {
		copies[i] = *each
	}
	return copies
}

// update is for a caller who holds the lock.
func (q *approvalQueue) update(asking []v1alpha1.Turn) (added []*approval) {
	unqueued := map[string]*v1alpha1.Turn{}
	for i := range asking {
		unqueued[asking[i].Status.Approval.ToolUseID] = &asking[i]
	}
	q.waiting = slices.DeleteFunc(q.waiting, func(a *approval) bool {
		over := unqueued[a.ToolUseID] == nil
		if over && a.stopReading != nil {
			a.stopReading()
		}
		delete(unqueued, a.ToolUseID)
		return over
	})

	for _, turn := range unqueued {
		call := turn.Status.Approval
		a := &approval{Turn: turn, Approval: call, Unread: !json.Valid([]byte(call.Input))}
		if !a.Unread {
			a.Arguments = exactArguments(call.Input)
		}
		added = append(added, a)
	}
	slices.SortFunc(added, func(a, b *approval) int {
		return cmp.Or(cmp.Compare(a.askedAt(), b.askedAt()), cmp.Compare(a.ToolUseID, b.ToolUseID))
	})
	q.waiting = append(q.waiting, added...)
	return added
}

func (a *approval) askedAt() int64 {
	return a.Turn.Status.Condition(v1alpha1.ConditionApprovalPending).LastTransitionTime.Unix()
}

// readArguments gets a call's arguments from the log. It tries until it has them, or the call waits no longer.
func (d *Dashboard) readArguments(ctx context.Context, a *approval) {
	query := piloopclient.EventsOf(a.Turn)
	query.Tail = timelineEvents
	_ = wait.PollUntilContextCancel(ctx, refreshInterval, true, func(ctx context.Context) (bool, error) {
		w := d.readWindow(ctx, query, 0)
		i := slices.IndexFunc(w.Entries, func(e entry) bool { return e.ID == a.ToolUseID })

		defer d.resources.notify()
		d.approvalQueue.mu.Lock()
		defer d.approvalQueue.mu.Unlock()
		a.Failure = cmp.Or(w.Failure, "the log does not have it")
		if i >= 0 {
			a.Unread, a.Failure = false, ""
			a.Arguments = exactArguments(string(w.Entries[i].Input))
		}
		return !a.Unread, nil
	})
}

// approvalsIn returns the approvals of a Session and of its subagents.
func (d *Dashboard) approvalsIn(ctx context.Context, session client.ObjectKey) []approval {
	return slices.DeleteFunc(d.approvals(ctx), func(a approval) bool {
		return a.Turn.SessionKey() != session && d.parentOf(ctx, a.Turn.SessionKey()) != session
	})
}

// parentOf returns the zero key for a Session that is no subagent.
func (d *Dashboard) parentOf(ctx context.Context, key client.ObjectKey) client.ObjectKey {
	var session v1alpha1.Session
	if err := d.resources.reader().Get(ctx, key, &session); err != nil || session.Spec.Parent == nil {
		return client.ObjectKey{}
	}
	return client.ObjectKey{Namespace: key.Namespace, Name: string(session.Spec.Parent.SessionName)}
}
