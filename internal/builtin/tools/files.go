package tools

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
)

// files is what the file tools can reach. They run within the node agent, so they touch a file only
// through an os.Root, which no link and no race leads out of.
type files struct {
	workDir, home, temp string
	readable, writable  []string
}

func newFiles(turn engine.Turn) files {
	f := files{
		workDir: turn.WorkDir, home: confine.Lookup(turn.Sandbox.Env, "HOME"), temp: confine.Lookup(turn.Sandbox.Env, "TMPDIR"),
	}
	for i, root := range slices.Concat(turn.Sandbox.Own.Write, turn.Sandbox.Own.Read) { // The user may have moved one, and left a link.
		if f.readable = append(f.readable, f.resolve(root)); i < len(turn.Sandbox.Own.Write) {
			f.writable = append(f.writable, f.readable[i])
		}
	}
	return f
}

// place is a path within a root.
type place struct {
	root *os.Root
	name string
	// given is the path as the model has written it.
	given string
}

// at is reach, for work whose result is text.
func (f files) at(given string, roots []string, work func(context.Context, place) (string, error)) (Action, error) {
	return f.reach(given, roots, func(ctx context.Context, p place) (engine.ToolResult, error) {
		text, err := work(ctx, p)
		return engine.ToolResult{Text: text}, err
	})
}

// reach returns the Action that does the work at a path.
func (f files) reach(given string, roots []string, work func(context.Context, place) (engine.ToolResult, error)) (Action, error) {
	return Action{File: f.resolve(given), Run: func(ctx context.Context) (engine.ToolResult, error) {
		path := f.resolve(given) // An earlier call may have made a link.
		i := slices.IndexFunc(roots, func(root string) bool { return confine.Within(path, root) })
		if i < 0 {
			return engine.ToolResult{}, fmt.Errorf("%s is out of this tool's reach, which ends at: %s", given, strings.Join(slices.Compact(slices.Sorted(slices.Values(roots))), ", "))
		}
		root, err := os.OpenRoot(roots[i])
		if err != nil {
			return engine.ToolResult{}, err
		}
		defer root.Close()
		name, _ := filepath.Rel(roots[i], path) // It lies within.
		result, err := work(ctx, place{root, name, given})
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("%s: %w", given, failure.Err)
		}
		return result, err
	}}, nil
}

// resolve follows links, so that a file has one name. Safety does not rest on it.
func (f files) resolve(path string) string {
	if address, err := url.Parse(path); err == nil && address.Scheme == "file" {
		path = address.Path
	}
	for prefix, dir := range map[string]string{"~": f.home, "$HOME": f.home, "$TMPDIR": f.temp} {
		if rest, found := strings.CutPrefix(path+"/", prefix+"/"); found {
			path = filepath.Join(dir, rest)
		}
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(f.workDir, path)
	}
	for dir, rest := filepath.Clean(path), ""; ; dir, rest = filepath.Dir(dir), filepath.Join(filepath.Base(dir), rest) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil || dir == filepath.Dir(dir) {
			return filepath.Join(resolved, rest)
		}
	}
}

// spelled returns the path of a file that exists. A model cannot see which spaces, accents and apostrophes
// a name has, as in that of a screenshot on macOS.
func (f files) spelled(given string) string {
	plain := unusualSpace.ReplaceAllString(given, " ")
	accents := norm.NFD.String(plain)
	for _, path := range []string{
		given, plain, timeOfDay.ReplaceAllString(plain, "\u202F$1."), accents, strings.ReplaceAll(plain, "'", "’"), strings.ReplaceAll(accents, "'", "’"),
	} {
		if _, err := os.Lstat(f.resolve(path)); err == nil {
			return path
		}
	}
	return given
}

var (
	unusualSpace = regexp.MustCompile(`\p{Zs}`)
	timeOfDay    = regexp.MustCompile(`(?i) (AM|PM)\.`)
)

// open takes only a regular file, and does not wait on a pipe.
func (p place) open(flag int) (*os.File, fs.FileInfo, error) {
	file, err := p.root.OpenFile(p.name, flag|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err == nil && info.Mode().IsRegular():
		return file, info, nil
	case err == nil && info.IsDir():
		err = fmt.Errorf("%s is a directory", p.given)
	case err == nil:
		err = fmt.Errorf("%s is not a regular file", p.given)
	}
	_ = file.Close() // Nothing was written.
	return nil, nil, err
}

// replace gives the file its new content whole or not at all, and keeps its mode.
func (p place) replace(content string) error {
	old, info, err := p.open(os.O_WRONLY) // A file that may not be written may not be replaced.
	switch _, noLink := p.root.Readlink(p.name); {
	case noLink == nil:
		err = fmt.Errorf("%s is a link that leads nowhere", p.given)
	case errors.Is(err, fs.ErrNotExist):
		err = p.root.MkdirAll(filepath.Dir(p.name), 0o777)
	}
	if _ = old.Close(); err != nil {
		return err
	}

	name := filepath.Join(filepath.Dir(p.name), ".piloop-"+rand.Text())
	draft, err := p.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	if info != nil {
		err = draft.Chmod(info.Mode().Perm())
	}
	_, writeErr := draft.WriteString(content)
	if err = cmp.Or(err, writeErr, draft.Sync(), draft.Close()); err == nil {
		err = p.root.Rename(name, p.name)
	}
	if err != nil {
		_ = p.root.Remove(name) // The first error says more.
	}
	return err
}
