// Package checkout packs a user's git checkout for an upload, without changing it.
package checkout

import (
	"bytes"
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
	env     []string
}

// Open takes a snapshot of the checkout that holds dir, with its uncommitted and untracked files.
// The caller must close it.
func Open(ctx context.Context, dir string) (_ *Checkout, err error) {
	c := &Checkout{Top: dir}
	paths, err := c.text(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-path", "index", "--git-path", "objects", "--git-path", "shallow")
	if err != nil {
		return nil, fmt.Errorf("--repo takes a URL or a git checkout (`git init` makes one): %w", err)
	}
	lines := strings.Split(paths, "\n")
	if len(lines) != 4 {
		return nil, errors.New("--repo needs git 2.31 or later, and a path without a line break")
	}
	top, index, objects, shallow := lines[0], lines[1], lines[2], lines[3]
	if c.scratch, err = os.MkdirTemp("", "piloop-upload-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = c.Close()
		}
	}()
	c.Top, c.env = top, []string{
		"GIT_INDEX_FILE=" + filepath.Join(c.scratch, "index"), "GIT_OBJECT_DIRECTORY=" + c.scratch,
		fmt.Sprintf(`GIT_ALTERNATE_OBJECT_DIRECTORIES="%s"`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(objects)),
	}
	if err := workspace.CopyIndex(index, filepath.Join(c.scratch, "index")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := c.snapshot(ctx); err != nil {
		return nil, err
	}

	// Each of these may rightly be absent.
	boundary, _ := os.ReadFile(shallow)
	c.upload.Shallow = strings.Fields(string(boundary))
	c.upload.Head, _ = c.text(ctx, "rev-parse", "--verify", "--quiet", "HEAD")
	c.upload.Branch, _ = c.text(ctx, "symbolic-ref", "--short", "--quiet", "HEAD")
	c.upload.Excludes = c.excludes(ctx)
	c.Origin, _ = c.text(ctx, "config", "remote.origin.url")
	return c, ctx.Err()
}

// excludes joins the user's global rules and the checkout's private ones, either of which may be absent.
func (c *Checkout) excludes(ctx context.Context) string {
	standard := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), "~/.config"), "git", "ignore")
	global, _ := c.text(ctx, "config", "--path", "--default", standard, "core.excludesFile")
	private, _ := c.text(ctx, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
	globalRules, _ := os.ReadFile(global)
	privateRules, _ := os.ReadFile(private)
	return string(globalRules) + "\n" + string(privateRules)
}

// unhide makes git look at the files whose changes it has been told to pass over, since the patch
// will have to apply to them as they are.
func (c *Checkout) unhide(ctx context.Context) error {
	entries, err := c.list(ctx, "ls-files", "-z", "-v")
	var hidden strings.Builder
	for _, entry := range entries {
		if tag, path, _ := strings.Cut(entry, " "); tag == "h" || tag == "S" || tag == "s" {
			if _, err := os.Lstat(filepath.Join(c.Top, path)); err == nil { // A sparse checkout lacks the others.
				hidden.WriteString(path + "\x00")
			}
		}
	}
	for _, flag := range []string{"--no-assume-unchanged", "--no-skip-worktree"} {
		if err == nil && hidden.Len() > 0 {
			err = c.git(ctx, hidden.String(), io.Discard, "update-index", flag, "-z", "--stdin")
		}
	}
	return err
}

func (c *Checkout) snapshot(ctx context.Context) error {
	if err := c.unhide(ctx); err != nil {
		return err
	}
	untracked, err := c.list(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	nested := slices.DeleteFunc(untracked, func(path string) bool { return !strings.HasSuffix(path, "/") })
	add := []string{"add", "--all", "--", "."}
	for _, path := range nested {
		add = append(add, ":(exclude,literal)"+path)
	}
	if _, err := c.text(ctx, add...); err != nil {
		return err
	}
	if c.upload.Tree, err = c.text(ctx, "write-tree"); err != nil {
		return err
	}

	ignored, ignoredErr := c.list(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
	large, largeErr := c.list(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	entries, entriesErr := c.list(ctx, "ls-files", "-z", "--stage")
	var submodules []string
	for _, entry := range entries {
		if _, path, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, "160000 ") {
			submodules = append(submodules, path)
		}
	}
	c.leaveOut("ignored files", ignored)
	c.leaveOut("submodules", submodules)
	c.leaveOut("repositories within this one", nested)
	c.leaveOut("Git LFS content", large)
	return errors.Join(ignoredErr, largeErr, entriesErr)
}

func (c *Checkout) leaveOut(what string, paths []string) {
	const most = 5
	if len(paths) > most {
		paths = append(paths[:most:most], fmt.Sprint(len(paths)-most, " more"))
	}
	if len(paths) > 0 {
		c.LeftOut = append(c.LeftOut, what+" ("+strings.Join(paths, ", ")+")")
	}
}

// Pack writes the upload: the snapshot and the history of HEAD, and no other branch, hook or setting.
func (c *Checkout) Pack(ctx context.Context, out io.Writer) error {
	if err := json.NewEncoder(out).Encode(c.upload); err != nil {
		return err
	}
	wanted := strings.TrimSpace(c.upload.Tree+"\n"+c.upload.Head) + "\n"
	return c.git(ctx, wanted, out, "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet")
}

// Close removes the snapshot.
func (c *Checkout) Close() error { return os.RemoveAll(c.scratch) }

func (c *Checkout) git(ctx context.Context, input string, out io.Writer, args ...string) error {
	// A split index, or a hook on changes to the index, would write in the checkout after all.
	options := []string{"-C", c.Top, "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull, "-c", "core.safecrlf=false"}
	command := exec.CommandContext(ctx, "git", append(options, args...)...)
	var stderr bytes.Buffer
	command.Env, command.Stdin, command.Stdout, command.Stderr = append(os.Environ(), c.env...), strings.NewReader(input), out, &stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return nil
}

func (c *Checkout) text(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := c.git(ctx, "", &out, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (c *Checkout) list(ctx context.Context, args ...string) ([]string, error) {
	text, err := c.text(ctx, args...)
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 }), err
}
