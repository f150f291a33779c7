package git

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// EmptyTree is known to every repository that uses SHA-1.
const EmptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// Modes of the entries in a tree.
const (
	AbsentMode    = "000000"
	TreeMode      = "040000"
	SubmoduleMode = "160000"
)

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// IsObjectID reports whether the text is a whole id, of SHA-1 or SHA-256.
func IsObjectID(text string) bool { return objectID.MatchString(text) }

// FormatOption makes git init create a repository for ids like this one. For no id, it is SHA-1.
func FormatOption(id string) string {
	if len(id) > len(EmptyTree) {
		return "--object-format=sha256"
	}
	return "--object-format=sha1"
}

// EmptyTree returns the id of the empty tree in the repository's own format.
func (r Runner) EmptyTree(ctx context.Context) (string, error) {
	return r.WithInput("").Object(ctx, "hash-object", "-t", "tree", "--stdin")
}

// Object returns the id that a command prints.
func (r Runner) Object(ctx context.Context, args ...string) (string, error) {
	id, err := r.Text(ctx, args...)
	if err != nil {
		return "", err
	}
	if !IsObjectID(id) {
		return "", fmt.Errorf("git %s printed no object id", args[0])
	}
	return id, nil
}

// ChangedFiles lists the files that differ between two trees.
func (r Runner) ChangedFiles(ctx context.Context, from, to string) ([]string, error) {
	return r.List(ctx, "diff-tree", "-r", "-z", "--name-only", from, to)
}

// Submodules lists the paths of the submodules in the index.
func (r Runner) Submodules(ctx context.Context) ([]string, error) {
	entries, err := r.List(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry, SubmoduleMode+" ") {
			_, path, _ := strings.Cut(entry, "\t")
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// CopyFile keeps a file's modification time, from which git knows which entries of an index it can trust.
func CopyFile(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, content, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
