package turn

import (
	"context"
	"errors"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// errUnannounced refuses a model request that the agent has made by itself, such as with curl.
var errUnannounced = errors.New("under a budget, only the engine's own model requests are relayed")

// budget is what a Turn's Session may spend. It is checked as the start of each model request is recorded, and the relay lets
// no request through before that.
type budget struct {
	limit plan.Budget
	// spentBefore is what the Session had spent before this Turn.
	spentBefore events.Totals
}

func (b budget) limited() bool { return b.limit != plan.Budget{} }

// loadBudget reads what the Session has spent, and returns a problem if nothing is left.
func (r *recorder) loadBudget(ctx context.Context) (err error) {
	if !r.budget.limited() {
		return nil
	}
	if r.budget.spentBefore, err = r.services.Log.SessionTotals(ctx, r.initial.Session, ""); err != nil {
		return err
	}
	return r.checkBudget()
}

// checkBudget returns a problem if the Turn's Session, or its parent's, may spend no more.
func (r *recorder) checkBudget() error {
	if err := r.checkOwnBudget(); err != nil {
		return err
	}
	if r.parent != nil {
		return r.parent.checkBudgetForChild()
	}
	return nil
}

func (r *recorder) checkOwnBudget() error {
	return r.budget.limit.Check(r.budget.spentBefore.Plus(r.snapshot().Totals))
}

// checkBudgetForChild is checkOwnBudget, worded for the status of a child.
func (r *recorder) checkBudgetForChild() error {
	if err := r.checkOwnBudget(); err != nil {
		return problem.New(reason.BudgetReached, "This is about its parent, session/%s. %s", r.initial.SessionName, problem.Message(err))
	}
	return nil
}

func (r *recorder) allowRequest() {
	defer r.stored.Notify()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requestAllowed = true
}

// admitRequest holds a model request at the relay until the budget has been checked for it.
func (r *recorder) admitRequest(ctx context.Context) error {
	if !r.budget.limited() || r.awaitEvent(ctx, r.takeAllowance) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.tally.openRequests) > 0 { // A compaction can make two requests under one start event.
		return nil
	}
	return errUnannounced
}

func (r *recorder) takeAllowance() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	allowed := r.requestAllowed
	r.requestAllowed = false
	return allowed
}
