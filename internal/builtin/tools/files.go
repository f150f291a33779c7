package tools

import (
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

// files is what the file tools can reach. They run within the node agent, so they touch a file only through an
// os.Root, which no link and no race leads out of.
type files struct {
	workDir, home, temp string
	readable, writable  []string
}

func newFiles(turn engine.Turn) files {
	spec := turn.Sandbox
	f := files{workDir: turn.WorkDir, home: confine.Lookup(spec.Env, "HOME"), temp: confine.Lookup(spec.Env, "TMPDIR")}
	// The roots are resolved, because the user may have moved one and left a link.
	for _, root := range spec.Own.Write {
		f.writable = append(f.writable, f.resolve(root))
	}
	f.readable = slices.Clone(f.writable)
	for _, root := range spec.Own.Read {
		f.readable = append(f.readable, f.resolve(root))
	}
	return f
}

// rootedPath is a path within an os.Root.
type rootedPath struct {
	root *os.Root
	name string
	// given is the path as the model has written it.
	given string
}

// textAction is action, for work whose result is only text.
func (f files) textAction(given string, roots []string, work func(context.Context, rootedPath) (string, error)) Action {
	return f.action(given, roots, func(ctx context.Context, p rootedPath) (engine.ToolResult, error) {
		text, err := work(ctx, p)
		return engine.ToolResult{Text: text}, err
	})
}

// action returns the Action that does the work on a path, which must lie within one of the roots.
func (f files) action(given string, roots []string, work func(context.Context, rootedPath) (engine.ToolResult, error)) Action {
	return Action{File: f.resolve(given), Run: func(ctx context.Context) (engine.ToolResult, error) {
		p, err := f.openRoot(given, roots) // It is resolved again, because an earlier call may have made a link.
		if err != nil {
			return engine.ToolResult{}, err
		}
		defer p.root.Close()
		result, err := work(ctx, p)
		if failure, ok := errors.AsType[*fs.PathError](err); ok {
			return engine.ToolResult{}, fmt.Errorf("%s: %w", given, failure.Err)
		}
		return result, err
	}}
}

func (f files) openRoot(given string, roots []string) (rootedPath, error) {
	path := f.resolve(given)
	i := slices.IndexFunc(roots, func(root string) bool { return confine.Within(path, root) })
	if i < 0 {
		distinct := slices.Compact(slices.Sorted(slices.Values(roots)))
		return rootedPath{}, fmt.Errorf("%s is out of this tool's reach, which ends at: %s", given, strings.Join(distinct, ", "))
	}
	name, err := filepath.Rel(roots[i], path)
	if err != nil {
		return rootedPath{}, err
	}
	root, err := os.OpenRoot(roots[i])
	if err != nil {
		return rootedPath{}, err
	}
	return rootedPath{root: root, name: name, given: given}, nil
}

// resolve makes a path absolute and follows its links, so that a file has one name. Safety does not depend on it.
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
	return followLinks(filepath.Clean(path))
}

// followLinks resolves as much of the path as exists.
func followLinks(path string) string {
	missing := ""
	for {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil || path == filepath.Dir(path) {
			return filepath.Join(resolved, missing)
		}
		missing = filepath.Join(filepath.Base(path), missing)
		path = filepath.Dir(path)
	}
}

var (
	unusualSpace = regexp.MustCompile(`\p{Zs}`)
	timeOfDay    = regexp.MustCompile(`(?i) (AM|PM)\.`)
)

// existingSpelling returns the spelling of the path under which a file exists, or else the path itself. A model cannot
// see which spaces, accents and apostrophes a name has, as in the name of a screenshot on macOS.
func (f files) existingSpelling(given string) string {
	plain := unusualSpace.ReplaceAllString(given, " ")
	decomposed := norm.NFD.String(plain)
	for _, path := range []string{
		given, plain, timeOfDay.ReplaceAllString(plain, "\u202F$1."), decomposed,
		strings.ReplaceAll(plain, "'", "’"), strings.ReplaceAll(decomposed, "'", "’"),
	} {
		if _, err := os.Lstat(f.resolve(path)); err == nil {
			return path
		}
	}
	return given
}

// open takes only a regular file, and does not wait on a pipe.
func (p rootedPath) open(flag int) (*os.File, fs.FileInfo, error) {
	file, err := p.root.OpenFile(p.name, flag|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = fmt.Errorf("%s is a directory", p.given)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a regular file", p.given)
	default:
		return file, info, nil
	}
	_ = file.Close()
	return nil, nil, err
}

// replace gives the file its new content whole or not at all, and keeps its mode. It cannot use atomicwriter, which
// does not work through an os.Root.
func (p rootedPath) replace(content string) error {
	existing, err := p.prepareReplace()
	if err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(p.name), ".piloop-"+rand.Text())
	err = writeDraft(p.root, draft, content, existing)
	if err == nil {
		err = p.root.Rename(draft, p.name)
	}
	if err != nil {
		_ = p.root.Remove(draft)
	}
	return err
}

// prepareReplace checks that an existing file may be written, and describes it. For a new file it makes the
// directories, and returns nil.
func (p rootedPath) prepareReplace() (fs.FileInfo, error) {
	if _, err := p.root.Readlink(p.name); err == nil { // resolve has followed every link that leads somewhere.
		return nil, fmt.Errorf("%s is a link that leads nowhere", p.given)
	}
	file, info, err := p.open(os.O_WRONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, p.root.MkdirAll(filepath.Dir(p.name), 0o777)
	}
	if err != nil {
		return nil, err
	}
	_ = file.Close()
	return info, nil
}

func writeDraft(root *os.Root, name, content string, existing fs.FileInfo) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	if existing != nil {
		if err := file.Chmod(existing.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := file.WriteString(content); err != nil {
		return err
	}
	return file.Sync()
}
