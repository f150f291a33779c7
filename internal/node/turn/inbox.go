package turn

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/pkg/engine"
)

// Steering is a Turn whose prompt is to go into the running Turn of its Session.
type Steering struct {
	Key    types.NamespacedName
	UID    types.UID
	Order  int64
	Prompt string
}

// inbox has what the user has sent to a running Turn: steering messages, and decisions on calls.
type inbox struct {
	changed await.Signal

	mu sync.Mutex
	// open says that the engine may still take messages.
	open     bool
	messages []Steering
	// delivering names the message that is being stored, if one is.
	delivering types.NamespacedName
	// decisions are by the id of their call.
	decisions map[string]engine.Decision
}

// TakesSteering reports whether the engine may still take a steering message.
func (r *Run) TakesSteering() bool {
	r.inbox.mu.Lock()
	defer r.inbox.mu.Unlock()
	return r.inbox.open
}

// Steer leaves a message for the engine, unless it is there already. If the engine ends without taking the message, the
// message's own Turn has not started.
func (r *Run) Steer(message Steering) {
	i := &r.inbox
	i.mu.Lock()
	defer i.mu.Unlock()
	i.remove(message.Key)
	i.messages = append(i.messages, message)
	slices.SortFunc(i.messages, func(a, b Steering) int { return cmp.Compare(a.Order, b.Order) })
}

// WithdrawSteering takes back a Turn's message. When it returns, that Turn has either been claimed or never will be by this Run.
func (r *Run) WithdrawSteering(turn types.NamespacedName) {
	i := &r.inbox
	_ = i.changed.Until(context.Background(), func() bool { // It waits for at most one commit, and only for this message.
		i.mu.Lock()
		defer i.mu.Unlock()
		i.remove(turn)
		return i.delivering != turn
	})
}

// Decide gives the Turn the user's decision on a call. Only the first decision on each call counts.
func (r *Run) Decide(toolUseID string, decision engine.Decision) {
	i := &r.inbox
	defer i.changed.Notify()
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.decisions == nil {
		i.decisions = map[string]engine.Decision{}
	}
	if _, decided := i.decisions[toolUseID]; !decided {
		i.decisions[toolUseID] = decision
	}
}

func (i *inbox) setOpen(open bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.open = open
}

// remove is for a caller who holds the lock.
func (i *inbox) remove(turn types.NamespacedName) {
	i.messages = slices.DeleteFunc(i.messages, func(message Steering) bool { return message.Key == turn })
}

// deliver passes each message to store, in order, without holding the lock.
func (i *inbox) deliver(store func(Steering) error) error {
	for {
		message, found := i.beginDelivery()
		if !found {
			return nil
		}
		err := store(message)
		i.endDelivery()
		if err != nil {
			return err
		}
	}
}

func (i *inbox) beginDelivery() (_ Steering, found bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.messages) == 0 {
		return Steering{}, false
	}
	message := i.messages[0]
	i.messages = i.messages[1:]
	i.delivering = message.Key
	return message, true
}

func (i *inbox) endDelivery() {
	defer i.changed.Notify()
	i.mu.Lock()
	defer i.mu.Unlock()
	i.delivering = types.NamespacedName{}
}

func (i *inbox) awaitDecision(ctx context.Context, toolUseID string) (decision engine.Decision, err error) {
	err = i.changed.Until(ctx, func() (decided bool) {
		i.mu.Lock()
		defer i.mu.Unlock()
		decision, decided = i.decisions[toolUseID]
		return decided
	})
	return decision, err
}
