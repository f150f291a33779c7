package workspace

import (
	"context"
	"time"

	"github.com/piloop/piloop/internal/storage/disk"
)

// minSnapshotBytes is what the snapshots may take however small the work directory is.
const minSnapshotBytes = 4 << 20

// Written returns the room that those of a Session's files take which have changed since a time.
func (s *Store) Written(ctx context.Context, session string, since time.Time) int64 {
	const blockBytes = 4096 // Enough empty files fill a disk too.
	counter := disk.Counter{Since: since, MinBytes: blockBytes}
	return counter.Add(ctx, s.Workspace(session, Config{}).dirs()...)
}

// Tidy keeps the snapshots to about one and a half times the size of the work directory. It packs them, and if that is not enough,
// drops the large files, or all, of the largest changes of Turns. What the diff of the whole Session needs always stays.
//
// It returns the room that all of the Session's files then take, also beside an error.
func (w *Workspace) Tidy(ctx context.Context) (bytes int64, err error) {
	var counter disk.Counter
	workBytes := counter.Add(ctx, w.OwnDir())
	err = w.limitSnapshots(ctx, workBytes)
	return workBytes + counter.Add(ctx, w.tempDir(), w.private()), err
}

func (w *Workspace) limitSnapshots(ctx context.Context, workBytes int64) error {
	snapshots := disk.Bytes(ctx, w.trackingDir())
	space, err := w.store.Space()
	if err != nil || snapshots <= snapshotLimit(workBytes) || space.Free < snapshots/2 { // The new pack needs room beside the old.
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, snapshotTimeout, errSnapshotTimeout)
	defer cancel()
	return w.locked(ctx, func(ctx context.Context) error {
		if w.store.hasOtherOperation(w.session) { // A push may be reading a snapshot that no record names.
			return nil
		}
		return w.shrinkSnapshots(ctx, workBytes)
	})
}

func snapshotLimit(workBytes int64) int64 { return max(workBytes*3/2, minSnapshotBytes) }

func (w *Workspace) shrinkSnapshots(ctx context.Context, workBytes int64) error {
	packers, err := w.packers(ctx)
	if err != nil {
		return err
	}
	for _, p := range packers {
		if err := p.pack(ctx); err != nil {
			return err
		}
	}
	if disk.Bytes(ctx, w.trackingDir()) <= snapshotLimit(workBytes) {
		return nil
	}
	// The last snapshot can take as much as the work directory, which leaves a third of the limit to the Turns.
	for _, p := range packers {
		if err := p.dropChangesBeyond(ctx, snapshotLimit(workBytes)/3/int64(len(packers))); err != nil {
			return err
		}
	}
	return nil
}
