package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// CopyFrom gives a new Session a copy of another's work directory and snapshots. The copy counts only after
// CompleteCopy, so a copy that a crash has cut short is never taken for a whole one.
func (w *Workspace) CopyFrom(ctx context.Context, session string) error {
	source := w.store.Workspace(session, Config{})
	return source.locked(ctx, func(ctx context.Context) error {
		if err := copyTree(ctx, source.Dir(), w.Dir()); err != nil {
			return err
		}
		return copyTree(ctx, source.private("tracking"), w.private("tracking"))
	})
}

// CompleteCopy marks the Session as provisioned, with the layout of the Session that it was copied from.
func (w *Workspace) CompleteCopy(source string) error {
	layout, err := w.store.Layout(source)
	if err != nil {
		return err
	}
	if layout == nil {
		layout = &Layout{}
	}
	for _, t := range w.trackers(layout) {
		// The copy has not run the source's Turns, and may not overwrite the source's pushes.
		for _, name := range []string{pushedFile, "turns"} {
			if err := os.RemoveAll(t.path(name)); err != nil {
				return err
			}
		}
	}
	return writeJSON(w.layoutPath(), layout)
}

func copyTree(ctx context.Context, source, destination string) error {
	if err := resetDir(destination); err != nil {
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
	c := copier{from: from, to: to}
	return c.copyAll(ctx)
}

// copier keeps modes and times, which build tools depend on. It follows no link, and leaves out sockets and pipes.
type copier struct {
	from, to *os.Root
	// dirs get their attributes last, because they may be read-only.
	dirs []copiedDir
}

type copiedDir struct {
	path string
	info fs.FileInfo
}

func (c *copier) copyAll(ctx context.Context) error {
	err := filepath.Walk(c.from.Name(), func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		relative, err := filepath.Rel(c.from.Name(), path)
		if err != nil {
			return err
		}
		return c.copyEntry(relative, info)
	})
	if err != nil {
		return err
	}
	for _, dir := range slices.Backward(c.dirs) {
		if err := c.copyAttributes(dir.path, dir.info); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copyEntry(path string, info fs.FileInfo) error {
	switch {
	case path == ".":
	case info.IsDir():
		c.dirs = append(c.dirs, copiedDir{path, info})
		return c.to.Mkdir(path, 0o700)
	case info.Mode().IsRegular():
		return c.copyFile(path, info)
	case info.Mode()&fs.ModeSymlink != 0:
		return c.copyLink(path)
	}
	return nil
}

func (c *copier) copyFile(path string, info fs.FileInfo) error {
	in, err := c.from.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := c.to.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err := io.Copy(out, in); err != nil {
		_ = out.Close()
		return err
	}
	if err := out.Close(); err != nil {
		return err
	}
	return c.copyAttributes(path, info)
}

// copyLink redirects an absolute link into the source to the copy. Otherwise, writing through the link would change
// the source.
func (c *copier) copyLink(path string) error {
	target, err := c.from.Readlink(path)
	if err != nil {
		return err
	}
	if inside, err := filepath.Rel(c.from.Name(), target); err == nil && filepath.IsLocal(inside) {
		target = filepath.Join(c.to.Name(), inside)
	}
	return c.to.Symlink(target, path)
}

func (c *copier) copyAttributes(path string, info fs.FileInfo) error {
	if err := c.to.Chtimes(path, time.Time{}, info.ModTime()); err != nil {
		return err
	}
	return c.to.Chmod(path, info.Mode().Perm())
}
