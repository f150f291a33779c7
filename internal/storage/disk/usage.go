package disk

import (
	"context"
	"io/fs"
	"sync"
	"time"
)

// fileID is the same for all names of a file.
type fileID struct{ device, inode uint64 }

// details are what fs.FileInfo leaves to each system.
type details struct {
	id    fileID
	links uint64
	// bytes is the room that the file takes, which for a sparse file is less than its size.
	bytes int64
	// changed is when the file was last written, renamed or given other attributes. Unlike its mtime, no tool can set that back.
	changed time.Time
}

// Allocated returns the room that a file takes on the disk.
func Allocated(info fs.FileInfo) int64 { return detailsOf(info).bytes }

// Counter measures the room that files take. It counts a file once, however many names it has.
type Counter struct {
	// Since, if set, leaves out the files that have not changed since then.
	Since time.Time
	// MinBytes is the least that a file counts for.
	MinBytes int64

	seen map[fileID]bool
}

// Add returns the room that the files below the directories take, apart from those that the Counter has already counted. It
// passes over directories that cannot be listed. The result is too low if the context ends first.
func (c *Counter) Add(ctx context.Context, dirs ...string) (bytes int64) {
	if c.seen == nil {
		c.seen = map[fileID]bool{}
	}
	walker := Walker{Visit: func(entry File) error {
		file := detailsOf(entry.FileInfo)
		if c.seen[file.id] || file.changed.Before(c.Since) {
			return nil
		}
		if file.links > 1 && !entry.IsDir() {
			c.seen[file.id] = true
		}
		bytes += max(file.bytes, c.MinBytes)
		return nil
	}}
	for _, dir := range dirs {
		_ = walker.WalkPath(ctx, dir) // Only the context can end it.
	}
	return bytes
}

// Bytes returns the room that the files below the directories take.
func Bytes(ctx context.Context, dirs ...string) int64 { return new(Counter).Add(ctx, dirs...) }

const (
	minWalkInterval = time.Minute
	// walkIntervalFactor keeps the walks of a large directory to a hundredth of the time.
	walkIntervalFactor = 100
)

// Meter keeps the size of a directory. It is safe for concurrent use.
type Meter struct {
	Dir string

	mu      sync.Mutex
	bytes   int64
	walking bool
	due     time.Time
}

// Bytes returns the last result at once, and begins another walk if that is due. Before the first
// walk has ended the size is not known.
func (m *Meter) Bytes() (bytes int64, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.walking && time.Now().After(m.due) {
		m.walking = true
		go m.walk()
	}
	return m.bytes, !m.due.IsZero()
}

func (m *Meter) walk() {
	start := time.Now()
	bytes := Bytes(context.Background(), m.Dir)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes = bytes
	m.walking = false
	m.due = time.Now().Add(max(minWalkInterval, walkIntervalFactor*time.Since(start)))
}
