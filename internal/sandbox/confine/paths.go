package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Paths are files and directories, with everything below them.
type Paths struct{ Read, Write []string }

// With returns the union of both.
func (p Paths) With(other Paths) Paths {
	return Paths{Read: slices.Concat(p.Read, other.Read), Write: slices.Concat(p.Write, other.Write)}
}

// Within reports whether the path is the directory or lies below it. Both must be clean.
func Within(path, dir string) bool {
	const separator = string(filepath.Separator)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, separator)+separator)
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return Within(path, dir) })
}

func holdsAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return Within(path, dir) })
}

// excluding returns paths that cover the roots except for the excluded paths. Landlock can only allow, so a root that
// holds an excluded path is replaced by its other entries. A root that lies within a forbidden path is dropped.
func excluding(roots, excluded, forbidden []string) []string {
	return excludingResolved(resolveAll(roots), excluded, forbidden)
}

func excludingResolved(roots, excluded, forbidden []string) []string {
	var paths []string
	for _, root := range roots {
		switch {
		case slices.Contains(excluded, root) || withinAny(root, forbidden):
		case holdsAny(root, excluded):
			paths = append(paths, excludingResolved(entriesButLinks(root), excluded, forbidden)...)
		default:
			paths = append(paths, root)
		}
	}
	return paths
}

// entriesButLinks leaves out links, because a rule for a link would apply to its target.
func entriesButLinks(dir string) []string {
	entries, _ := os.ReadDir(dir) // Nothing is granted in a directory that cannot be listed.
	var paths []string
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// resolveAll follows links. It leaves out paths that are relative or do not exist.
func resolveAll(paths []string) []string {
	var resolved []string
	for _, path := range paths {
		if target, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			resolved = append(resolved, target)
		}
	}
	return resolved
}
