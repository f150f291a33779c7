package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// reservePieces is how many files a Reserve has. A disk can run out of files before it runs out of bytes.
const reservePieces = 64

// Reserve is a directory that holds room on a disk, to be given up when the disk is full. The name of each piece ends in its size.
type Reserve string

// Bytes returns how much room the Reserve holds.
func (r Reserve) Bytes() (bytes int64) {
	pieces, _ := os.ReadDir(string(r)) // One that does not exist holds nothing.
	for _, piece := range pieces {
		bytes += pieceBytes(piece.Name())
	}
	return bytes
}

func pieceBytes(name string) int64 {
	_, size, _ := strings.Cut(name, "-")
	bytes, _ := strconv.ParseInt(size, 10, 64) // A draft counts for nothing.
	return bytes
}

// Fill makes the Reserve hold this much.
func (r Reserve) Fill(bytes int64) error {
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return err
	}
	for held := r.Bytes(); held < bytes; {
		size := min((bytes+reservePieces-1)/reservePieces, bytes-held)
		if err := r.addPiece(size); err != nil {
			return err
		}
		held += size
	}
	return nil
}

// addPiece writes random bytes, so that no file system can compress or share them.
func (r Reserve) addPiece(size int64) error {
	draft := filepath.Join(string(r), "draft")
	file, err := os.OpenFile(draft, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return os.Rename(draft, filepath.Join(string(r), fmt.Sprint(rand.Text(), "-", size)))
}

// Shrink gives up all but this much, or a little less.
func (r Reserve) Shrink(bytes int64) error {
	pieces, _ := os.ReadDir(string(r)) // One that does not exist has nothing to give up.
	for _, piece := range pieces {
		if bytes -= pieceBytes(piece.Name()); bytes >= 0 {
			continue
		}
		if err := os.Remove(filepath.Join(string(r), piece.Name())); err != nil {
			return err
		}
	}
	return nil
}
