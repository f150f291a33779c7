package disk

import (
	"crypto/rand"
	"io"
	"os"
)

// Reserve is a file that holds room on a disk, to be given up when the disk is full.
type Reserve string

// Bytes returns how much room the Reserve holds.
func (r Reserve) Bytes() int64 {
	info, err := os.Stat(string(r))
	if err != nil {
		return 0
	}
	return min(Allocated(info), info.Size())
}

// Fill makes the Reserve hold this much. Its content is random, so that no file system can compress or share it.
func (r Reserve) Fill(bytes int64) error {
	file, err := os.OpenFile(string(r), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(file, rand.Reader, bytes)
	return err
}

// Shrink gives up all but this much.
func (r Reserve) Shrink(bytes int64) error {
	if r.Bytes() <= bytes {
		return nil
	}
	return os.Truncate(string(r), bytes)
}
