package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/pkg/engine"
)

// Steering is a Turn whose prompt is to go into the one that runs.
type Steering struct {
	Key    types.NamespacedName
	UID    types.UID
	Order  int64
	Prompt string
}

// inbox is what the user has for a running Turn.
type inbox struct {
	mu sync.Mutex
	// open says that the engine may yet take messages.
	open     bool
	messages []Steering

	// decisions are by the id of their call. decided receives when there is a new one.
	decisions map[string]engine.Decision
	decided   chan struct{}
}

// Steerable names the Turn that runs in the Session, if that takes messages.
func (r *Runner) Steerable(session string) (host string) {
	if run := r.runOf(session); run != nil {
		run.inbox.mu.Lock()
		defer run.inbox.mu.Unlock()
		if run.inbox.open {
			return run.Key.Name
		}
	}
	return ""
}

// Steer leaves a message for the Session's running Turn, unless it is there. If that Turn ends without
// taking it, the message's own Turn has not started.
func (r *Runner) Steer(session string, message Steering) {
	if run := r.runOf(session); run != nil {
		run.inbox.mu.Lock()
		defer run.inbox.mu.Unlock()
		run.inbox.messages = append(run.inbox.without(message.Key), message)
		slices.SortFunc(run.inbox.messages, func(a, b Steering) int { return cmp.Compare(a.Order, b.Order) })
	}
}

// Recall takes back a Turn's message. When it returns, that has either been claimed or never will be.
func (r *Runner) Recall(turn types.NamespacedName) {
	r.mu.Lock()
	runs := slices.Collect(maps.Values(r.runs))
	r.mu.Unlock()
	for _, run := range runs {
		run.inbox.mu.Lock()
		run.inbox.messages = run.inbox.without(turn)
		run.inbox.mu.Unlock()
	}
}

func (i *inbox) without(turn types.NamespacedName) []Steering {
	return slices.DeleteFunc(i.messages, func(message Steering) bool { return message.Key == turn })
}

// deliver has each message stored, while none can be recalled.
func (i *inbox) deliver(store func(Steering) error) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	for ; len(i.messages) > 0; i.messages = i.messages[1:] {
		if err := store(i.messages[0]); err != nil {
			return err
		}
	}
	return nil
}

func (i *inbox) close() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.open = false
}

// Decide gives a running Turn the user's decision on a call. Only the first for each call counts.
func (r *Runner) Decide(session string, turn types.UID, useID string, decision engine.Decision) {
	run := r.runOf(session)
	if run == nil || run.UID != turn {
		return
	}
	i := &run.inbox
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.decisions == nil {
		i.decisions = map[string]engine.Decision{}
	}
	if _, known := i.decisions[useID]; !known {
		i.decisions[useID] = decision
	}
	select {
	case i.decided <- struct{}{}:
	default:
	}
}

func (i *inbox) decision(ctx context.Context, useID string) (engine.Decision, error) {
	for {
		i.mu.Lock()
		decision, made := i.decisions[useID]
		i.mu.Unlock()
		if made {
			return decision, nil
		}
		select {
		case <-i.decided:
		case <-ctx.Done():
			return decision, context.Cause(ctx)
		}
	}
}
