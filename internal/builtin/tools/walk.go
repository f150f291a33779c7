package tools

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// entries lists a directory by name. It does not wait on a pipe.
func (p rootedPath) entries() ([]fs.DirEntry, error) {
	dir, err := p.root.OpenFile(p.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

func (p rootedPath) child(name string) rootedPath {
	return rootedPath{root: p.root, name: filepath.Join(p.name, name), given: filepath.Join(p.given, name)}
}

// visitor returns false to end the walk.
type visitor func(p rootedPath, entry fs.DirEntry) bool

// walk visits the entries below the path that match the glob and that git would not ignore. It follows no link.
// If the path is a file, it visits only that file.
func (p rootedPath) walk(ctx context.Context, glob string, visit visitor) error {
	glob = atAnyDepth(strings.TrimPrefix(glob, "./"))
	if !usableGlob(glob) || strings.HasPrefix(glob, "/") || strings.HasPrefix(glob, "**/!") {
		return errors.New("a glob must be valid and relative to path, with no negation and few braces")
	}
	info, err := p.root.Stat(p.name)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		visit(p, fs.FileInfoToDirEntry(info))
		return nil
	}
	walker{glob, visit}.enter(ctx, p, "", p.inheritedRules(ctx))
	return ctx.Err()
}

// inheritedRules returns the ignore rules that the directories above this one contribute.
func (p rootedPath) inheritedRules(ctx context.Context) ignoreRules {
	if p.name == "." {
		return nil
	}
	var rules ignoreRules
	dir := rootedPath{root: p.root, name: "."}
	for name := range strings.SplitSeq(filepath.ToSlash(p.name), "/") {
		rules = rules.enter(ctx, dir)
		dir = dir.child(name)
		if rules.ignores(dir, true) {
			rules = nil // The model has asked for this directory by name.
		}
	}
	return rules
}

type walker struct {
	glob  string
	visit visitor
}

// enter walks a directory, whose path from the start of the walk is relative. It returns false if the walk is to end.
func (w walker) enter(ctx context.Context, dir rootedPath, relative string, rules ignoreRules) bool {
	entries, _ := dir.entries() // There is nothing to find in a directory that cannot be listed.
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".gitignore" || entry.Name() == ".git" }) {
		rules = rules.enter(ctx, dir)
	}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return false
		}
		child := dir.child(entry.Name())
		if entry.Name() == ".git" || rules.ignores(child, entry.IsDir()) {
			continue
		}
		name := path.Join(relative, entry.Name())
		if doublestar.MatchUnvalidated(w.glob, name) && !w.visit(child, entry) {
			return false
		}
		if entry.IsDir() && !w.enter(ctx, child, name, rules) {
			return false
		}
	}
	return true
}
