package problem

import (
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// fullDiskWords are how the system, git and SQLite report a full disk. Only the system's errors have a type.
var fullDiskWords = []string{"No space left on device", "Out of diskspace", "Disk quota exceeded", "database or disk is full"}

// IsDiskFull reports whether a write has failed for lack of room.
func IsDiskFull(err error) bool {
	if _, isProblem := As(err); isProblem || err == nil {
		return Is(err, reason.DiskFull)
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || slices.ContainsFunc(fullDiskWords, says)
}

// OrStorageFailed returns a problem or nil as it is. It takes any other error for a failure of the data directory,
// so it is for work that touches only that directory.
func OrStorageFailed(err error) error {
	if _, ok := As(err); ok || err == nil {
		return err
	}
	if IsDiskFull(err) {
		return New(reason.DiskFull, "The node's disk is full: %v. Delete Sessions or free some space, then send another Turn.", err)
	}
	return New(reason.StorageFailed, "The node could not use its data directory: %v. Repair that, then send another Turn.", err)
}
