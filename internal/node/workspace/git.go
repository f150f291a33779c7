package workspace

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/redact"
)

const (
	maxGitErrorBytes = 8 << 10
	maxGitTextBytes  = 64 << 20
)

var objectID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// git runs git confined to the paths, with no configuration but the system's and its repository's.
type git struct {
	w     *Workspace
	dir   string
	paths confine.Paths
	env   []string
	// options come before the subcommand.
	options []string
	secrets []string

	input []byte
	// diagnostics, if set, gets what git prints on stderr.
	diagnostics io.Writer
}

func (g git) with(variables ...string) git {
	g.env = slices.Concat(g.env, variables)
	return g
}

func (g git) given(input string) git {
	g.input = []byte(input)
	return g
}

// givenList feeds a command that takes -z.
func (g git) givenList(items []string) git {
	return g.given(strings.Join(append(slices.Clip(items), ""), "\x00"))
}

// changed lists the files that differ between two trees.
func (g git) changed(ctx context.Context, from, to string) ([]string, error) {
	return g.list(ctx, "diff-tree", "-r", "-z", "--name-only", from, to)
}

// progressLine is what git prints of its progress, ended by a carriage return or by "done.".
var progressLine = regexp.MustCompile(`(?m)^(.*\r|.*, done\.\s*\n|Cloning into .*\n|remote: Total .*\n|hint: .*\n)`)

func (g git) stream(ctx context.Context, out io.Writer, args ...string) error {
	spec := g.w.baseSpec()
	program := spec.LookPath("git")
	if program == "" {
		return fmt.Errorf("%w; install git on the node", &exec.Error{Name: "git", Err: exec.ErrNotFound})
	}
	host := spec.Environ()
	env := []string{
		"HOME=" + g.w.private("no-home"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0",
		"GIT_LITERAL_PATHSPECS=1", "GIT_LFS_SKIP_SMUDGE=1", "GIT_NO_REPLACE_OBJECTS=1", "GIT_TEMPLATE_DIR=",
	}
	if authorities := confine.Lookup(host, "SSL_CERT_FILE"); authorities != "" {
		env = append(env, "GIT_SSL_CAINFO="+authorities)
	}
	tail := redact.NewTail(maxGitErrorBytes, g.secrets...)
	stderr := io.Writer(tail)
	if g.diagnostics != nil {
		stderr = io.MultiWriter(tail, g.diagnostics)
	}
	spec.Own, spec.Granted, spec.Env, spec.Mark = g.paths, confine.Paths{Read: g.w.Granted.Read}, slices.Concat(env, g.env), rand.Text()
	err := sandbox.Run(ctx, spec, sandbox.Command{
		Path: program, Dir: g.dir,
		Args: slices.Concat([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}, g.options, args),
	}, sandbox.RunOptions{Input: g.input, Stdout: out, Stderr: stderr, StopTimeout: stopTimeout})
	if _, exited := errors.AsType[*sandbox.ExitError](err); exited {
		said := progressLine.ReplaceAllString(strings.ReplaceAll(tail.String(), "\r\n", "\n"), "") // ssh ends its lines so.
		return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(said))
	}
	return err
}

func (g git) run(ctx context.Context, args ...string) error {
	return g.stream(ctx, io.Discard, args...)
}

func (g git) text(ctx context.Context, args ...string) (string, error) {
	var out boundedBuffer
	err := g.stream(ctx, &out, args...)
	return strings.TrimSuffix(out.content.String(), "\n"), err
}

// object returns the id that git prints.
func (g git) object(ctx context.Context, args ...string) (string, error) {
	id, err := g.text(ctx, args...)
	if err == nil && !objectID.MatchString(id) {
		return "", fmt.Errorf("git %s printed no object id", args[0])
	}
	return id, err
}

// list returns what git prints with -z.
func (g git) list(ctx context.Context, args ...string) ([]string, error) {
	text, err := g.text(ctx, args...)
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 }), err
}

type boundedBuffer struct{ content bytes.Buffer }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if b.content.Len()+len(p) > maxGitTextBytes {
		return 0, fmt.Errorf("git printed over %d MiB", maxGitTextBytes>>20)
	}
	return b.content.Write(p)
}
