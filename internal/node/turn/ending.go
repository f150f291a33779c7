package turn

import (
	"context"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/events"
)

// maxOutputBytes bounds the answer in a Turn's status.
const maxOutputBytes = 16 << 10

// ending is what the node knows of a Turn once its work is over.
type ending struct {
	outcome outcome.Outcome
	// leftover describes the processes that have not ended.
	leftover string
	// filesChanged is nil if the changes could not be counted.
	filesChanged *int64
}

// finish stores the ending, and only then puts it in the snapshot.
func (r *recorder) finish(end ending) error { return r.storeFinished(r.withEnding(end)) }

// storePendingOutcome stores an ending that is in the snapshot, but could not be stored at first.
func (r *recorder) storePendingOutcome() error { return r.storeFinished(r.snapshot()) }

// withEnding returns the Turn as it is with this ending.
func (r *recorder) withEnding(end ending) events.TurnRecord {
	message, leftover := r.cleanMessage(end.outcome.Message), r.cleanMessage(end.leftover)
	r.mu.Lock()
	defer r.mu.Unlock()
	turn := r.turn
	turn.FinishedAt = r.services.Clock.Now()
	turn.Reason, turn.Message = end.outcome.Reason, message
	turn.Leftover = leftover
	turn.FilesChanged = end.filesChanged
	turn.Output = clip.Head(r.tally.answer.Text, maxOutputBytes)
	turn.OutputTruncated = len(turn.Output) < len(r.tally.answer.Text)
	turn.Totals = r.tally.totals.Plus(events.Totals{Requests: int64(len(r.tally.openRequests))})
	turn.PendingApproval, turn.RateLimit = nil, ""
	return turn
}

// storeFinished stores the outcome and the Turn's last events in one commit.
func (r *recorder) storeFinished(turn events.TurnRecord) error {
	r.mu.Lock()
	batch := r.tally.closingEvents(turn.Reason)
	r.mu.Unlock()
	r.addToolTimes(batch)
	switch turn.Reason {
	case reason.Completed:
	case reason.Cancelled:
		batch = slices.Insert(batch, 0, events.New(events.UserInterrupt))
	default:
		batch = append(batch, events.NewError(turn.Reason, turn.Message, events.Exhausted))
	}
	batch = append(batch, events.NewIdle(turn.Reason))
	if err := r.clean(batch); err != nil {
		return err
	}
	if err := awaitRoom(context.Background(), func() error { return r.services.Log.Finish(&turn, batch...) }); err != nil {
		return err
	}
	r.setSnapshot(turn)
	return nil
}

// setFilesChanged adds a late count to a Turn whose outcome is stored.
func (r *recorder) setFilesChanged(files int64) error {
	turn := r.snapshot()
	if err := r.services.Log.SetFilesChanged(&turn, files); err != nil {
		return err
	}
	turn.FilesChanged = &files
	r.setSnapshot(turn)
	return nil
}

// setLeftover stores what is now left of a finished Turn's processes.
func (r *recorder) setLeftover(leftover string) (changed bool, err error) {
	turn := r.snapshot()
	leftover = r.cleanMessage(leftover)
	if leftover == turn.Leftover {
		return false, nil
	}
	if err := r.services.Log.SetLeftover(&turn, leftover); err != nil {
		return false, err
	}
	turn.Leftover = leftover
	r.setSnapshot(turn)
	return true, nil
}
