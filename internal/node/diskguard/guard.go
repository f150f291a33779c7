// Package diskguard keeps a full disk from locking the user out.
//
// Even to cancel or to delete takes room in the databases. So the Guard holds a reserve on the disk, which it gives up in two halves:
//
//  1. When the disk is nearly full, it stops the work that has written the most, and gives up one half. No new work starts.
//  2. If the disk fills up even so, it stops all work, and gives up the other half.
//
// It takes the reserve back once there is room.
package diskguard

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/storage/disk"
)

const (
	// checkInterval is needed because a disk sends no event as it fills.
	checkInterval = 200 * time.Millisecond
	// idleTicks is how many of those intervals pass between the checks of a node that has room and no work.
	idleTicks = 10
	// A small disk has less than these.
	maxReserveBytes = 16 << 20
	maxMarginBytes  = 128 << 20

	// minBlamedBytes keeps work that has written next to nothing from being blamed for another program's files.
	minBlamedBytes = 1 << 20
	// measureTimeout bounds the search for the work to blame.
	measureTimeout = 10 * time.Second
	// stopTimeout is longer than a supervisor gives its processes before it kills them.
	stopTimeout = 5 * time.Second
)

const remedy = "Delete Sessions, or remove files from a Session's status.workDir or elsewhere on that disk"

var (
	errFilled = problem.New(reason.DiskFull,
		"The node's disk is full, and this Session has written the most to it. "+remedy+". Then send another Turn.")
	errFull   = problem.New(reason.DiskFull, "The node's disk is full. "+remedy+". Then send another Turn.")
	errNoRoom = problem.New(reason.DiskPressure, "The node's disk is full, so no work starts. "+remedy+".")
)

// Guard is safe for concurrent use.
type Guard struct {
	Reserve disk.Reserve
	Space   func() (disk.Space, error)
	// Written returns the size of a Session's files that have changed since a time.
	Written func(ctx context.Context, session string, since time.Time) int64

	// checking is held for a whole check, which on a full disk takes seconds.
	checking sync.Mutex

	mu   sync.Mutex
	work map[*work]struct{}
}

// work is a Turn or a provisioning, while it can write.
type work struct {
	session string
	since   time.Time
	stop    func(cause error)
	ended   chan struct{}
}

// level is how full the disk is.
type level struct {
	free int64
	// held is what the reserve holds now, and reserve what it should hold.
	held, reserve int64
	// margin is the free space at which the disk counts as full.
	margin int64
}

func (l level) hasRoom() bool { return l.free+l.held >= l.reserve+l.margin }

func (g *Guard) level() (level, error) {
	space, err := g.Space()
	return level{
		free:    space.Free,
		held:    g.Reserve.Bytes(),
		reserve: min(space.Size/8, maxReserveBytes),
		margin:  min(space.Size/16, maxMarginBytes),
	}, err
}

// CheckRoom returns a problem while no new work should start.
func (g *Guard) CheckRoom() error {
	if now, err := g.level(); err == nil && !now.hasRoom() { // On a disk that cannot be measured, the work finds out for itself.
		return errNoRoom
	}
	return nil
}

// CheckFits returns a problem unless so many bytes can be written without making the disk full. It is for large writes of the
// node agent's own, which the Guard could not stop.
func (g *Guard) CheckFits(bytes int64) error {
	if now, err := g.level(); err == nil && bytes > now.free-now.margin {
		return errFull
	}
	return nil
}

// Watch lets the Guard stop a Session's work, until end is called. end makes a last check, so it may call stop too.
func (g *Guard) Watch(session string, stop func(cause error)) (end func()) {
	const fileClockLag = 20 * time.Millisecond
	w := &work{session: session, since: time.Now().Add(-fileClockLag), stop: stop, ended: make(chan struct{})}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.work == nil {
		g.work = map[*work]struct{}{}
	}
	g.work[w] = struct{}{}
	return func() {
		close(w.ended)
		g.Check()
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.work, w)
	}
}

// Run checks the disk until the context ends. It calls changed whenever the result of CheckRoom has.
func (g *Guard) Run(ctx context.Context, changed func()) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	hadRoom := true
	for tick := 0; ; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if hadRoom && len(g.watched()) == 0 && tick%idleTicks != 0 {
			continue
		}
		if hasRoom := g.Check(); hasRoom != hadRoom {
			hadRoom = hasRoom
			changed()
		}
	}
}

// Check does what the disk's level calls for, and reports whether there is room for new work.
func (g *Guard) Check() (hasRoom bool) {
	g.checking.Lock()
	defer g.checking.Unlock()
	now, err := g.level()
	switch {
	case err != nil:
		return true
	case now.hasRoom():
		if now.held < now.reserve {
			_ = g.Reserve.Fill(now.reserve) // The next check tries again.
		}
	case now.held > now.reserve/2:
		g.stopAndRelease(g.busiest(), errFilled, now.reserve/2)
	case now.free < now.reserve/8:
		g.stopAndRelease(g.watched(), errFull, 0)
	}
	return now.hasRoom()
}

func (g *Guard) watched() []*work {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.work))
}

// busiest returns the one piece of work that has written the most, or none.
func (g *Guard) busiest() (found []*work) {
	ctx, cancel := context.WithTimeout(context.Background(), measureTimeout)
	defer cancel()
	most := int64(minBlamedBytes)
	for _, w := range g.watched() {
		if written := g.Written(ctx, w.session, w.since); written >= most {
			most = written
			found = []*work{w}
		}
	}
	return found
}

// stopAndRelease waits for the work to end before it shrinks the reserve, or that work would take the room.
func (g *Guard) stopAndRelease(stopped []*work, cause error, keptBytes int64) {
	for _, w := range stopped {
		w.stop(cause)
	}
	waiting, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	for _, w := range stopped {
		select {
		case <-w.ended:
		case <-waiting.Done():
		}
	}
	_ = g.Reserve.Shrink(keptBytes) // The next check tries again.
}
