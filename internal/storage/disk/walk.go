package disk

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// File is a file or a directory that Walk has found.
type File struct {
	fs.FileInfo
	// Dir is the directory that holds it. It is open only during the visit.
	Dir *os.Root
	// Path is relative to the top of the walk, with slashes.
	Path string
}

// Walker visits all that lies below a directory, in the order of the names, and each directory before its entries.
type Walker struct {
	// Visit may return fs.SkipDir for a directory. Any other error ends the walk.
	Visit func(File) error
	// Unlisted, if set, gets each directory that cannot be listed. The walk goes on without its entries.
	Unlisted func(path string, cause error)
}

// WalkPath is Walk for the directory at a path. A directory that does not exist has no entries.
func (w Walker) WalkPath(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		w.skip(".", err)
		return nil
	}
	defer root.Close()
	return w.Walk(ctx, root)
}

// Walk returns the context's cause if the context ends first.
func (w Walker) Walk(ctx context.Context, dir *os.Root) error { return w.walk(ctx, dir, ".") }

func (w Walker) walk(ctx context.Context, dir *os.Root, dirPath string) error {
	infos, err := list(dir)
	if err != nil {
		w.skip(dirPath, err)
		return nil
	}
	for _, info := range infos {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		entry := File{FileInfo: info, Dir: dir, Path: path.Join(dirPath, info.Name())}
		err := w.Visit(entry)
		if err == nil && entry.IsDir() {
			err = w.descend(ctx, entry)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

func (w Walker) descend(ctx context.Context, entry File) error {
	dir, err := entry.Dir.OpenRoot(entry.Name())
	if err != nil {
		w.skip(entry.Path, err)
		return nil
	}
	defer dir.Close()
	return w.walk(ctx, dir, entry.Path)
}

func (w Walker) skip(path string, cause error) {
	if w.Unlisted != nil && !errors.Is(cause, fs.ErrNotExist) {
		w.Unlisted(path, cause)
	}
}

func list(dir *os.Root) ([]fs.FileInfo, error) {
	file, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	infos, err := file.Readdir(-1)
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return infos, err
}

// OwnerCanRead reports whether the mode lets the owner read a file, or list and enter a directory.
func OwnerCanRead(info fs.FileInfo) bool { return info.Mode()&readAccess(info) == readAccess(info) }

func readAccess(info fs.FileInfo) fs.FileMode {
	if info.IsDir() {
		return 0o500
	}
	return 0o400
}
