package runner

import (
	"context"
	"errors"
	"time"

	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// announcementPatience is how long a request waits for its span. The engine's output and its
// requests travel separately, and either may be first.
const announcementPatience = 5 * time.Second

var errUnannounced = errors.New("under a budget, only the engine's own model requests are relayed")

// meter holds a Turn to its Session's budget. The budget is checked as each request's span is
// recorded, when all earlier usage is known, and the relay lets no request pass before that.
type meter struct {
	budget plan.Budget
	// earlier is what the Session had spent before this Turn.
	earlier events.Totals
	// permit holds the pass of the request whose span is open.
	permit chan struct{}
	// inSpan reports whether a span is open.
	inSpan func() bool
	// parent is set for a child, whose requests are held to its parent's budget too.
	parent *recorder
}

func (m *meter) capped() bool { return m.budget != plan.Budget{} }

// check is called before a span is opened.
func (m *meter) check(spent events.Totals) error {
	if reached := m.budget.Reached(m.earlier.Plus(spent)); reached != nil {
		return reached
	}
	if m.parent != nil {
		return m.parent.overBudget()
	}
	return nil
}

// overBudget says to a child whether its parent may spend no more.
func (r *recorder) overBudget() error {
	turn := r.snapshot()
	if reached := r.meter.budget.Reached(r.meter.earlier.Plus(turn.Totals)); reached != nil {
		return engine.Errorf(reached.Reason, "This is about its parent, session/%s. %s", turn.SessionName, reached.Message)
	}
	return nil
}

// pass is called when a span has been opened, and revoke when it has been closed.
func (m *meter) pass() {
	select {
	case m.permit <- struct{}{}:
	default:
	}
}

func (m *meter) revoke() {
	select {
	case <-m.permit:
	default:
	}
}

func (m *meter) admit(ctx context.Context) error {
	if !m.capped() {
		return nil
	}
	select {
	case <-m.permit:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(announcementPatience):
	}
	if m.inSpan() { // A compaction can make two requests in one span.
		return nil
	}
	return errUnannounced
}
