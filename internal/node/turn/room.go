package turn

import (
	"context"
	"time"

	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// roomTimeout is longer than package diskguard takes to stop another Turn that has filled the disk, and to make room.
const roomTimeout = 20 * time.Second

// largeWriteBytes is the size from which one commit could take the room that the disk's reserve has freed.
const largeWriteBytes = 512 << 10

// checkFits returns a problem if a large commit would fill the disk. SQLite writes it twice: to its journal, and then to its file.
func (r *recorder) checkFits(entries []events.HistoryEntry, batch []events.Event) error {
	size := 0
	for _, entry := range entries {
		size += len(entry.Body)
	}
	for _, event := range batch {
		size += len(event.Input)
		for _, block := range event.Content {
			size += len(block.Text)
		}
	}
	if size < largeWriteBytes {
		return nil
	}
	return r.services.Disk.CheckFits(2 * int64(size))
}

// awaitRoom repeats a write for as long as it fails on a full disk, so that one Turn's files do not end the others.
func awaitRoom(ctx context.Context, write func() error) error {
	err := write()
	if !problem.IsDiskFull(err) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, roomTimeout)
	defer cancel()
	await.Retry(ctx, maxCleanupDelay, func() bool {
		err = write()
		return !problem.IsDiskFull(err)
	})
	return err
}
