package cluster

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
)

// firstTurnGrace lets a new Session get its first Turn, however short its time to live.
const firstTurnGrace = time.Minute

// activity says whether anything still needs a Session or a Turn that has a time to live.
type activity struct {
	inUse bool
	// lastUsed is the earliest moment from which the time to live may count.
	lastUsed time.Time
}

// idleSince returns the new value of status.idleSince.
func (a activity) idleSince(current *metav1.Time, now time.Time) *metav1.Time {
	if a.inUse {
		return nil
	}
	if current == nil {
		current = status.Timestamp(now.Add(time.Second)) // Rounded up, so that nothing is deleted early.
	}
	if a.lastUsed.After(current.Time) {
		return status.Timestamp(a.lastUsed)
	}
	return current
}

// activityReader finds the Turns and forks that need an object.
type activityReader struct {
	api apiclient.Client
	// live reads a Session's Turns and forks from the API server. Only the cache can look up what spec.after names.
	live bool
}

func (r activityReader) read(ctx context.Context, object client.Object) (activity, error) {
	if session, ok := object.(*v1alpha1.Session); ok {
		return r.ofSession(ctx, session)
	}
	return r.ofTurn(ctx, object.(*v1alpha1.Turn))
}

func (r activityReader) ofTurn(ctx context.Context, turn *v1alpha1.Turn) (activity, error) {
	needed, err := r.isNeeded(ctx, turn)
	if err != nil {
		return activity{}, err
	}
	forks, err := r.waitingForks(ctx, turn.SessionKey())
	if err != nil {
		return activity{}, err
	}
	isForkPoint := slices.ContainsFunc(forks, func(fork v1alpha1.Session) bool { return string(fork.Spec.ForkFrom.TurnName) == turn.Name })
	return activity{inUse: needed || isForkPoint}, nil
}

func (r activityReader) ofSession(ctx context.Context, session *v1alpha1.Session) (activity, error) {
	key := client.ObjectKeyFromObject(session)
	forks, err := r.waitingForks(ctx, key)
	if err != nil {
		return activity{}, err
	}
	if len(forks) > 0 || status.Provisioning(session) || session.Status.Phase == v1alpha1.SessionRunning {
		return activity{inUse: true}, nil
	}
	turns, err := r.turns(ctx, key)
	if err != nil {
		return activity{}, err
	}
	if usage := session.Status.Usage; len(turns) == 0 && (usage == nil || usage.Requests == 0) {
		ttl := time.Duration(*session.Spec.TTLSecondsAfterIdle) * time.Second
		return activity{lastUsed: session.CreationTimestamp.Add(firstTurnGrace - ttl)}, nil
	}

	var result activity
	for i := range turns {
		needed, err := r.isNeeded(ctx, &turns[i])
		if err != nil || needed {
			return activity{inUse: true}, err
		}
		// A Turn may have come and gone between two reconciles.
		if finished := turns[i].Status.FinishTime.Add(time.Second); finished.After(result.lastUsed) {
			result.lastUsed = finished
		}
	}
	return result, nil
}

// isNeeded reports whether the Turn is at work, or another Turn has yet to read its output.
func (r activityReader) isNeeded(ctx context.Context, turn *v1alpha1.Turn) (bool, error) {
	dependents, err := index.WaitingTurnsByDependency.List(ctx, r.api, client.ObjectKeyFromObject(turn))
	if err != nil {
		return false, err
	}
	return !turn.Finished() || status.MayHaveProcesses(turn) || len(dependents) > 0, nil
}

func (r activityReader) turns(ctx context.Context, session client.ObjectKey) ([]v1alpha1.Turn, error) {
	if !r.live {
		return index.TurnsBySession.List(ctx, r.api, session)
	}
	var turns v1alpha1.TurnList
	err := r.api.Live.List(ctx, &turns, client.InNamespace(session.Namespace), client.MatchingFields{"spec.sessionName": session.Name})
	return turns.Items, err
}

func (r activityReader) forks(ctx context.Context, source client.ObjectKey) ([]v1alpha1.Session, error) {
	if !r.live {
		return index.SessionsByOrigin.List(ctx, r.api, source)
	}
	var forks v1alpha1.SessionList
	ofSource := client.MatchingFields{"spec.forkFrom.sessionName": source.Name}
	err := r.api.Live.List(ctx, &forks, client.InNamespace(source.Namespace), ofSource)
	return forks.Items, err
}

// waitingForks returns the forks that have yet to copy the source.
func (r activityReader) waitingForks(ctx context.Context, source client.ObjectKey) ([]v1alpha1.Session, error) {
	forks, err := r.forks(ctx, source)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(forks, func(fork v1alpha1.Session) bool {
		stalled := fork.Status.Condition(v1alpha1.ConditionStalled).Reason
		failed := stalled != "" && stalled != reason.NodeLost // A lost node may return after all.
		return fork.Spec.ForkFrom == nil || fork.Status.WorkDir != "" || failed
	}), nil
}
