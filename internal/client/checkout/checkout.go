// Package checkout packs a user's git checkout for an upload, without changing it.
package checkout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/node/workspace"
)

// Checkout is a snapshot of a working tree, with its history.
type Checkout struct {
	// Top is the checkout's top directory.
	Top string
	// Origin is the URL of that remote, if there is one.
	Origin string
	// LeftOut says what the snapshot lacks.
	LeftOut []string

	upload workspace.Upload
	// scratch has an index and objects of its own, so that git writes nothing in the checkout.
	scratch string
	git     git.Runner
}

// gitPaths are where a checkout keeps its parts.
type gitPaths struct{ top, index, objects, shallow string }

// Open takes a snapshot of the checkout that holds dir, with its uncommitted and untracked files.
// The caller must close it.
func Open(ctx context.Context, dir string) (*Checkout, error) {
	paths, err := locate(ctx, dir)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "piloop-upload-")
	if err != nil {
		return nil, err
	}
	c := &Checkout{Top: paths.top, scratch: scratch, git: git.Runner{
		AsUser: true,
		Dir:    paths.top,
		// A split index would be written in the checkout after all.
		Config: []string{"core.splitIndex=false", "core.safecrlf=false"},
		Env: []string{
			"GIT_INDEX_FILE=" + filepath.Join(scratch, "index"),
			"GIT_OBJECT_DIRECTORY=" + scratch,
			fmt.Sprintf(`GIT_ALTERNATE_OBJECT_DIRECTORIES="%s"`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(paths.objects)),
		},
	}}
	if err := c.read(ctx, paths); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

func locate(ctx context.Context, dir string) (gitPaths, error) {
	text, err := git.Runner{AsUser: true, Dir: dir}.Text(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel",
		"--git-path", "index", "--git-path", "objects", "--git-path", "shallow")
	if err != nil {
		return gitPaths{}, fmt.Errorf("--repo takes a URL or a git checkout (`git init` makes one): %w", err)
	}
	lines := strings.Split(text, "\n")
	if len(lines) != 4 {
		return gitPaths{}, errors.New("--repo needs git 2.31 or later, and a path without a line break")
	}
	return gitPaths{top: lines[0], index: lines[1], objects: lines[2], shallow: lines[3]}, nil
}

func (c *Checkout) read(ctx context.Context, paths gitPaths) error {
	if err := git.CopyFile(paths.index, filepath.Join(c.scratch, "index")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.unhideChanges(ctx); err != nil {
		return err
	}
	nested, err := c.nestedRepositories(ctx)
	if err != nil {
		return err
	}
	if err := c.writeTree(ctx, nested); err != nil {
		return err
	}
	if err := c.listLeftOut(ctx, nested); err != nil {
		return err
	}

	// A checkout may lack any of these.
	shallow, _ := os.ReadFile(paths.shallow)
	c.upload.Shallow = strings.Fields(string(shallow))
	c.upload.Head, _ = c.git.Text(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	branch, _ := c.git.Text(ctx, "symbolic-ref", "--quiet", "HEAD")
	c.upload.Branch = strings.TrimPrefix(branch, "refs/heads/")
	c.upload.Excludes = c.excludes(ctx)
	c.Origin, _ = c.git.Text(ctx, "config", "remote.origin.url")
	return c.cutMissingHistory(ctx)
}

// excludes joins the user's global ignore rules and the checkout's private ones. Either may be absent.
func (c *Checkout) excludes(ctx context.Context) string {
	standard := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config"), "git", "ignore")
	global, _ := c.git.Text(ctx, "config", "--path", "--default", standard, "core.excludesFile")
	private, _ := c.git.Text(ctx, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	globalRules, _ := os.ReadFile(global)
	privateRules, _ := os.ReadFile(private)
	return string(globalRules) + "\n" + string(privateRules)
}

// unhideChanges clears the flags assume-unchanged and skip-worktree, because the agent's patch will have to apply to
// the files as they really are.
func (c *Checkout) unhideChanges(ctx context.Context) error {
	entries, err := c.git.List(ctx, "ls-files", "-z", "-v")
	if err != nil {
		return err
	}
	var hidden []string
	for _, entry := range entries {
		tag, path, _ := strings.Cut(entry, " ")
		if tag != "h" && tag != "S" && tag != "s" {
			continue
		}
		if _, err := os.Lstat(filepath.Join(c.Top, path)); err == nil { // A sparse checkout lacks some files.
			hidden = append(hidden, path)
		}
	}
	if len(hidden) == 0 {
		return nil
	}
	for _, flag := range []string{"--no-assume-unchanged", "--no-skip-worktree"} {
		if err := c.git.WithInputList(hidden).Run(ctx, "update-index", flag, "-z", "--stdin"); err != nil {
			return err
		}
	}
	return nil
}

// nestedRepositories are the only directories that git lists among the untracked files.
func (c *Checkout) nestedRepositories(ctx context.Context) ([]string, error) {
	untracked, err := c.git.List(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(untracked, func(path string) bool { return !isDirectory(path) }), nil
}

func (c *Checkout) writeTree(ctx context.Context, excluded []string) error {
	add := []string{"add", "--all", "--ignore-errors", "--", "."}
	for _, path := range excluded {
		add = append(add, ":(exclude,literal)"+path)
	}
	err := c.git.Run(ctx, add...)
	if failure, ok := errors.AsType[*exec.ExitError](err); ok && failure.ExitCode() == 1 { // It has added what it could.
		var refused []string
		refused, err = c.git.List(ctx, "ls-files", "-z", "--modified", "--others", "--exclude-standard")
		c.noteLeftOut("files that git cannot read or refuses", slices.DeleteFunc(refused, isDirectory))
	}
	if err != nil {
		return err
	}
	c.upload.Tree, err = c.git.Object(ctx, "write-tree")
	return c.withPartialRemedy(ctx, err)
}

func isDirectory(listed string) bool { return strings.HasSuffix(listed, "/") }

func (c *Checkout) listLeftOut(ctx context.Context, nested []string) error {
	ignored, err := c.git.List(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	if err != nil {
		return err
	}
	submodules, err := c.git.Submodules(ctx)
	if err != nil {
		return err
	}
	large, err := c.git.List(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil {
		return err
	}
	c.noteLeftOut("ignored files", ignored)
	c.noteLeftOut("submodules", submodules)
	c.noteLeftOut("repositories within this one", nested)
	c.noteLeftOut("Git LFS content", large)
	return nil
}

func (c *Checkout) noteLeftOut(what string, paths []string) {
	const maxPaths = 5
	if len(paths) == 0 {
		return
	}
	list := strings.Join(paths[:min(len(paths), maxPaths)], ", ")
	if len(paths) > maxPaths {
		list += fmt.Sprintf(", %d more", len(paths)-maxPaths)
	}
	c.LeftOut = append(c.LeftOut, what+" ("+list+")")
}

// Pack writes the upload: the snapshot and the history of HEAD, and no other branch, hook or setting.
func (c *Checkout) Pack(ctx context.Context, out io.Writer) error {
	if err := json.NewEncoder(out).Encode(c.upload); err != nil {
		return err
	}
	var wanted strings.Builder
	for _, commit := range c.upload.Shallow {
		wanted.WriteString("--shallow " + commit + "\n")
	}
	wanted.WriteString(strings.TrimSpace(c.upload.Tree+"\n"+c.upload.Head) + "\n")
	err := c.git.WithInput(wanted.String()).Stream(ctx, out, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet")
	return c.withPartialRemedy(ctx, err)
}

// Close removes the snapshot.
func (c *Checkout) Close() error { return os.RemoveAll(c.scratch) }
