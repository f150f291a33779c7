package cli

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/clock"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
)

// viewer shows Turns to the user of one command.
type viewer struct {
	*connection
	// live says to wait for events that are yet to happen.
	live   bool
	colour bool
	// promptShown says that the prompt is on the screen already.
	promptShown bool
	// onApproval, if set, runs when a call waits for a decision. Its context ends when the call no longer waits.
	onApproval func(context.Context, *v1alpha1.Turn)
}

// needsUser reports whether the Turn waits for something that is unlikely to come unless the user acts.
func needsUser(turn *v1alpha1.Turn) bool {
	return reason.NeedsUser(turn.Status.Condition(v1alpha1.ConditionFinished).Reason)
}

func hasStarted(turn *v1alpha1.Turn) bool { return turn.Status.FirstSeq != 0 }

// show prints the Turn's events. A live viewer goes on until the Turn has finished.
func (v *viewer) show(ctx context.Context, turn *v1alpha1.Turn, show printer) error {
	switch {
	case v.live:
		return v.follow(ctx, turn, show, nil)
	case hasStarted(turn):
		return show.all(v.Read(ctx, piloopclient.EventsOf(turn)))
	}
	return nil
}

// follow prints a Turn's events as they come, and returns when the Turn has finished.
// It also returns if giveUp is set and returns true before the Turn has started.
func (v *viewer) follow(ctx context.Context, turn *v1alpha1.Turn, show printer, giveUp func(*v1alpha1.Turn) bool) error {
	if err := v.awaitStart(ctx, turn, giveUp); err != nil {
		return err
	}
	if !hasStarted(turn) {
		return nil
	}

	following, stop := context.WithCancel(ctx)
	defer stop()
	query := piloopclient.EventsOf(turn) // From here on, awaitEnd changes the Turn.
	var watching errgroup.Group
	watching.Go(func() error {
		err := v.awaitEnd(following, turn)
		if err == nil && turn.Status.LastSeq == 0 {
			stop() // The node could not store the Turn's last event, so that event may never come.
		}
		return err
	})
	err := show.upTo(events.StatusIdle, v.Follow(following, query))
	if err != nil && following.Err() == nil {
		stop()
		_ = watching.Wait() // It only reports that it was stopped.
		return err
	}
	if err := watching.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}

// awaitStart waits until the Turn has started or finished, and tells the user of a wait that lasts.
func (v *viewer) awaitStart(ctx context.Context, turn *v1alpha1.Turn, giveUp func(*v1alpha1.Turn) bool) error {
	notice := &waitNotice{clock: clock.RealClock{}, print: v.noteWait}
	defer notice.stop()
	return v.Await(ctx, turn, func() bool {
		notice.update(turn)
		return hasStarted(turn) || turn.Finished() || giveUp != nil && giveUp(turn)
	})
}

// awaitEnd waits until a running Turn has finished. Meanwhile it handles what such a Turn can wait for:
// a decision, its node or its provider.
func (v *viewer) awaitEnd(ctx context.Context, turn *v1alpha1.Turn) error {
	var state string
	stopAsking := func() {}
	err := v.Await(ctx, turn, func() bool {
		if piloopclient.Describe(turn) == state {
			return turn.Finished()
		}
		state = piloopclient.Describe(turn)
		stopAsking()
		code := turn.Status.Condition(v1alpha1.ConditionFinished).Reason
		switch {
		case turn.Status.Approval != nil && v.onApproval != nil:
			stopAsking = v.startAsking(ctx, turn.DeepCopy())
		case code == reason.NodeUnreachable || code == reason.RateLimited:
			v.noteWait(state)
		}
		return turn.Finished()
	})
	stopAsking()
	return err
}

// startAsking runs onApproval in the background. The returned function cancels it and waits for it, and may be called again.
func (v *viewer) startAsking(ctx context.Context, turn *v1alpha1.Turn) func() {
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() { v.onApproval(ctx, turn) })
	return func() {
		cancel()
		asking.Wait()
	}
}

func (v *viewer) noteWait(text string) { note(v.command, "Waiting: %s", text) }
