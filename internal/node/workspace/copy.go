package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// CopyFrom gives a new Session another's work directory, and its snapshots. The copy counts only
// after CompleteCopy, so one that a crash has cut short is never taken for whole.
func (w *Workspace) CopyFrom(ctx context.Context, session string) error {
	source := w.store.Workspace(session, Config{})
	defer source.lock()()
	if err := copyTree(ctx, source.Dir(), w.Dir()); err != nil {
		return err
	}
	return copyTree(ctx, source.private("tracking"), w.private("tracking"))
}

// CompleteCopy says that the copy of the source is complete.
func (w *Workspace) CompleteCopy(source string) error {
	layout, err := w.store.Layout(source)
	if err != nil {
		return err
	}
	layout = cmp.Or(layout, &Layout{})
	for _, t := range w.trackers(layout) {
		// What the source has pushed is not the copy's to replace.
		if err := errors.Join(os.RemoveAll(t.path("pushed.json")), os.RemoveAll(t.path("turns"))); err != nil {
			return err
		}
	}
	return writeJSON(w.private("layout.json"), layout)
}

func copyTree(ctx context.Context, source, destination string) error {
	if err := renew(destination); err != nil {
		return err
	}
	from, err := os.OpenRoot(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A fork is also the way out for a Session that has lost its directory.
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
	return copier{from, to}.copyAll(ctx)
}

// copier keeps modes and times, by which build tools go. It follows no link, and leaves out sockets
// and pipes.
type copier struct{ from, to *os.Root }

func (c copier) copyAll(ctx context.Context) error {
	type directory struct {
		path string
		info fs.FileInfo
	}
	var directories []directory
	err := filepath.Walk(c.from.Name(), func(path string, info fs.FileInfo, err error) error {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		switch path, _ = filepath.Rel(c.from.Name(), path); {
		case path == ".":
		case info.IsDir():
			directories = append(directories, directory{path, info})
			return c.to.Mkdir(path, 0o700)
		case info.Mode().IsRegular():
			return c.copyFile(path, info)
		case info.Mode()&fs.ModeSymlink != 0:
			return c.copyLink(path)
		}
		return nil
	})
	for _, dir := range slices.Backward(directories) { // Last, since one may be read-only.
		err = errors.Join(err, c.copyAttributes(dir.path, dir.info))
	}
	return err
}

func (c copier) copyFile(path string, info fs.FileInfo) error {
	in, err := c.from.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := c.to.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close(), c.copyAttributes(path, info))
}

// copyLink points an absolute link into the source at the copy, or writing through it would change
// the source.
func (c copier) copyLink(path string) error {
	target, err := c.from.Readlink(path)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(c.from.Name(), target); err == nil && filepath.IsLocal(inside) {
		target = filepath.Join(c.to.Name(), inside)
	}
	return c.to.Symlink(target, path)
}

func (c copier) copyAttributes(path string, info fs.FileInfo) error {
	return errors.Join(c.to.Chtimes(path, time.Time{}, info.ModTime()), c.to.Chmod(path, info.Mode().Perm()))
}
