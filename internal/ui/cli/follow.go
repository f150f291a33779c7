package cli

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
)

// briefWait is not worth telling: every new Session waits a moment for its node.
const briefWait = 500 * time.Millisecond

// viewer shows Turns to the user of one command.
type viewer struct {
	*connection
	command *cobra.Command
	// live says that it waits for what is yet to happen.
	live   bool
	colour bool
	// typed says that the prompt is on the screen already.
	typed bool
	// onApproval, if set, is run for a call that waits for a decision, until that no longer does.
	onApproval func(context.Context, *v1alpha1.Turn)
}

// needsSomeone reports whether the Turn waits for something that will hardly come by itself.
func needsSomeone(turn *v1alpha1.Turn) bool {
	return reason.NeedsUser(turn.Status.Condition(v1alpha1.ConditionFinished).Reason)
}

func (v *viewer) show(ctx context.Context, turn *v1alpha1.Turn, show printer) error {
	switch {
	case v.live:
		return v.follow(ctx, turn, show, nil)
	case turn.Status.FirstSeq != 0:
		return show.all(v.Read(ctx, piloopclient.EventsOf(turn)), nil)
	}
	return nil
}

// awaitStart tells what the Turn waits for, at most twice a second.
func (v *viewer) awaitStart(ctx context.Context, turn *v1alpha1.Turn, giveUp func(*v1alpha1.Turn) bool) error {
	var latest atomic.Pointer[string]
	var teller sync.WaitGroup
	waiting, stop := context.WithCancel(ctx)
	defer teller.Wait()
	defer stop()
	teller.Go(func() {
		for told, ticks := "", time.Tick(briefWait); ; {
			select {
			case <-waiting.Done():
				return
			case <-ticks:
				if now := latest.Load(); now != nil && *now != told {
					told = *now
					note(v.command, "Waiting: %s", told)
				}
			}
		}
	})
	return v.Await(ctx, turn, func() bool {
		latest.Store(new(piloopclient.Describe(turn)))
		return turn.Status.FirstSeq != 0 || turn.Finished() || giveUp != nil && giveUp(turn)
	})
}

// follow prints a Turn's events as they come. It returns when the Turn has finished, or when giveUp,
// if set, says so while it waits.
func (v *viewer) follow(ctx context.Context, turn *v1alpha1.Turn, show printer, giveUp func(*v1alpha1.Turn) bool) error {
	err := v.awaitStart(ctx, turn, giveUp)
	if err != nil || turn.Status.FirstSeq == 0 {
		return err
	}
	stream, stop := context.WithCancel(ctx)
	defer stop()
	query, finished := piloopclient.EventsOf(turn), make(chan error, 1)
	go func() {
		err := v.awaitEnd(stream, turn)
		if err == nil && turn.Status.LastSeq == 0 {
			stop() // The node could not store the Turn's last event, so that may never come.
		}
		finished <- err
	}()
	err = show.all(v.Follow(stream, query), func(r events.Record) bool { return r.Type == events.StatusIdle })
	if err != nil && stream.Err() == nil {
		stop()
		return cmp.Or(err, <-finished)
	}
	return cmp.Or(<-finished, context.Cause(ctx))
}

// awaitEnd attends to what a running Turn can wait for: its user, its node or its provider.
func (v *viewer) awaitEnd(ctx context.Context, turn *v1alpha1.Turn) error {
	var asking sync.WaitGroup
	told, withdraw := "", func() {}
	defer asking.Wait()
	defer func() { withdraw() }()
	return v.Await(ctx, turn, func() bool {
		if now := piloopclient.Describe(turn); now != told {
			withdraw()
			asking.Wait()
			if told = now; turn.Status.Approval != nil && v.onApproval != nil {
				var pending context.Context
				pending, withdraw = context.WithCancel(ctx)
				asked := turn.DeepCopy()
				asking.Go(func() { v.onApproval(pending, asked) })
			} else if why := turn.Status.Condition(v1alpha1.ConditionFinished).Reason; why == reason.NodeUnreachable || why == reason.RateLimited {
				note(v.command, "Waiting: %s", now)
			}
		}
		return turn.Finished()
	})
}
