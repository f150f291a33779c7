// Package disk measures file systems, and walks, measures, copies and removes the directories that an agent writes.
//
// Such a directory can hold anything: names that are not UTF-8, paths longer than the system takes, pipes, and entries that their
// owner may not read. So this package opens each directory through the one above it, and follows no link.
package disk

// Space is the size of a file system, in bytes.
type Space struct {
	Size int64
	// Free is what a user without privileges can still write. It is zero if the file system has next to no inodes left.
	Free int64
}
