package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// copyStepBytes is how much is copied between two looks at the context.
const copyStepBytes = 64 << 20

// Copier makes copies that take no more room than their sources: it keeps holes, and hard links among all that it copies. It also
// keeps modes and times, which build tools depend on. It leaves out sockets and pipes.
type Copier struct {
	// top holds all sources and destinations.
	top *os.Root
	// copies has the path below top of the first copy of each file that has several names.
	copies map[fileID]string
}

// NewCopier returns a Copier for directories below top.
func NewCopier(top *os.Root) *Copier { return &Copier{top: top, copies: map[fileID]string{}} }

// Copy puts a copy of the source directory in place of the destination, which nothing else may be writing. Both paths are absolute.
// A source that does not exist counts as empty.
func (c *Copier) Copy(ctx context.Context, source, destination string) error {
	if err := ResetDir(destination); err != nil {
		return err
	}
	from, err := os.OpenRoot(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(destination)
	if err != nil {
		return err
	}
	defer to.Close()
	return treeCopy{Copier: c, source: source, destination: destination}.copyEntries(ctx, from, to)
}

// treeCopy is one call of Copy.
type treeCopy struct {
	*Copier
	source, destination string
}

func (c treeCopy) copyEntries(ctx context.Context, from, to *os.Root) error {
	infos, err := list(from)
	if err != nil {
		return err
	}
	for _, info := range infos {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		switch {
		case info.IsDir():
			err = c.copyDir(ctx, from, to, info)
		case info.Mode().IsRegular():
			err = c.copyFile(ctx, from, to, info)
		case info.Mode()&fs.ModeSymlink != 0:
			err = c.copyLink(from, to, info.Name())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lendAccess lets the owner read an entry whose mode forbids that, until restore is called.
func lendAccess(dir *os.Root, info fs.FileInfo) (restore func()) {
	if OwnerCanRead(info) {
		return func() {}
	}
	_ = dir.Chmod(info.Name(), info.Mode()|readAccess(info)) // If it fails, so does the reading.
	return func() { _ = dir.Chmod(info.Name(), info.Mode()) }
}

func (c treeCopy) copyDir(ctx context.Context, fromParent, toParent *os.Root, info fs.FileInfo) error {
	restore := lendAccess(fromParent, info)
	defer restore()
	from, err := fromParent.OpenRoot(info.Name())
	if err != nil {
		return err
	}
	defer from.Close()
	if err := toParent.Mkdir(info.Name(), 0o700); err != nil {
		return err
	}
	to, err := toParent.OpenRoot(info.Name())
	if err != nil {
		return err
	}
	defer to.Close()
	if err := c.copyEntries(ctx, from, to); err != nil {
		return err
	}
	return copyAttributes(toParent, info)
}

func (c treeCopy) copyFile(ctx context.Context, from, to *os.Root, info fs.FileInfo) error {
	if c.linkToEarlierCopy(to, info) {
		return nil
	}
	restore := lendAccess(from, info)
	defer restore()
	in, err := from.OpenFile(info.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe since.
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := to.OpenFile(info.Name(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(copyContent(ctx, in, out, info), out.Close()); err != nil {
		return err
	}
	return copyAttributes(to, info)
}

// linkToEarlierCopy reports whether it has made the copy as a link. If not, later names of the file are linked to this copy.
func (c treeCopy) linkToEarlierCopy(to *os.Root, info fs.FileInfo) bool {
	file := detailsOf(info)
	if file.links < 2 {
		return false
	}
	path, err := filepath.Rel(c.top.Name(), filepath.Join(to.Name(), info.Name()))
	if err != nil {
		return false
	}
	if earlier, found := c.copies[file.id]; found && c.top.Link(earlier, path) == nil {
		return true
	}
	c.copies[file.id] = path
	return false
}

func copyContent(ctx context.Context, in, out *os.File, info fs.FileInfo) error {
	size := info.Size()
	if size <= copyStepBytes && Allocated(info) >= size { // It is small and has no hole, like nearly all files.
		_, err := io.Copy(out, in)
		return err
	}
	for offset := int64(0); offset < size; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		start, end, err := nextData(in, offset, size)
		if err != nil {
			return err
		}
		offset = min(end, start+copyStepBytes)
		if err := copyRange(in, out, start, offset); err != nil {
			return err
		}
	}
	return out.Truncate(size)
}

func copyRange(in, out *os.File, start, end int64) error {
	for _, file := range []*os.File{in, out} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.CopyN(out, in, end-start)
	return err
}

// copyLink redirects an absolute link into the source to the copy. Otherwise, writing through the link would change the source.
func (c treeCopy) copyLink(from, to *os.Root, name string) error {
	target, err := from.Readlink(name)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(c.source, target); err == nil && filepath.IsLocal(inside) {
		target = filepath.Join(c.destination, inside)
	}
	return to.Symlink(target, name)
}

func copyAttributes(dir *os.Root, info fs.FileInfo) error {
	if err := dir.Chtimes(info.Name(), time.Time{}, info.ModTime()); err != nil {
		return err
	}
	return dir.Chmod(info.Name(), info.Mode().Perm())
}
