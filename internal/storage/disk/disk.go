// Package disk measures file systems and directories.
package disk

import (
	"io/fs"
	"path/filepath"
	"sync"
	"time"
)

// Space is the size of a file system, in bytes.
type Space struct {
	Size int64
	// Free is what a user without privileges can still write.
	Free int64
}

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
	bytes := Bytes(m.Dir)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes = bytes
	m.walking = false
	m.due = time.Now().Add(max(minWalkInterval, walkIntervalFactor*time.Since(start)))
}

// Bytes sums the sizes of the files below a directory, except files that vanish or cannot be listed.
func Bytes(dir string) int64 {
	var bytes int64
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, failure error) error {
		if failure == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}
