package turn

import (
	"errors"
	"time"

	"github.com/piloop/piloop/internal/node/await"
)

// snapshotGrace is how long a Turn's outcome waits for the count of its changes, which as a rule takes a fraction of a second.
// It is also how long git work goes on after a cancellation, a deletion or a shutdown.
const snapshotGrace = 3 * time.Second

// changeCount is the snapshot that diffs need, and the number of files that it shows the Turn to have changed.
type changeCount struct {
	done chan struct{}
	// files is set before done is closed. It is nil if the snapshot has failed, and the changes then count as the next Turn's.
	files *int64
}

// countChanges returns the count if it is ready within snapshotGrace. Otherwise it leaves the count to Settle.
func (r *Run) countChanges() (files *int64) {
	if !r.MayHaveChangedFiles() {
		return new(int64(0))
	}
	if r.layout != nil && r.layout.Shared.Owner != "" {
		return nil // A child that works in its parent's directory has its changes counted as the parent's.
	}
	count := &changeCount{done: make(chan struct{})}
	go func() {
		defer close(count.done)
		count.files = r.recordChanges()
	}()

	grace := r.services.Clock.NewTimer(snapshotGrace)
	defer grace.Stop()
	select {
	case <-count.done:
		return count.files
	case <-grace.C():
		r.lateCount = count
		return nil
	}
}

// MayHaveChangedFiles reports whether a tool or verify has run with the right to write.
func (r *Run) MayHaveChangedFiles() bool {
	return r.recorder.mayHaveChangedFiles() && (r.layout == nil || !r.layout.Shared.ReadOnly)
}

func (r *Run) recordChanges() (files *int64) {
	ctx, cancel := await.WithGrace(r.sessionCtx, snapshotGrace)
	defer cancel()
	count, err := r.workspace.RecordChanges(ctx, string(r.UID))
	if err != nil {
		redacted := errors.New(r.recorder.secrets.String(err.Error()))
		r.services.Logger.Error(redacted, "The Turn's changes could not be recorded", "turn", r.Key.String())
		return nil
	}
	return new(int64(count))
}

// storeLateCount waits for a count that the outcome has not waited for.
func (r *Run) storeLateCount() {
	if r.lateCount == nil {
		return
	}
	<-r.lateCount.done
	if files := r.lateCount.files; files != nil && r.outcomeStored {
		r.keepStoring(func() error { return r.recorder.setFilesChanged(*files) })
	}
}
