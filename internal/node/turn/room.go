package turn

import (
	"context"
	"time"

	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/problem"
)

// roomTimeout is longer than package diskguard takes to stop another Turn that has filled the disk, and to make room.
const roomTimeout = 20 * time.Second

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
