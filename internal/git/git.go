// Package git runs the git program: in a sandbox on a node, or as the user in the user's own checkout.
package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/redact"
)

const (
	maxErrorBytes = 8 << 10
	// maxSandboxedOutputBytes keeps an agent's repository from filling the node agent's memory.
	maxSandboxedOutputBytes = 64 << 20
)

// Runner runs git commands with the same settings. It is a value, so a changed copy leaves the original alone.
type Runner struct {
	// Spec is the sandbox that git runs in, with no configuration but the system's and the repository's.
	Spec sandbox.Spec
	// AsUser runs git outside any sandbox, with this process's environment and the user's configuration and terminal.
	// Spec is then ignored.
	AsUser bool

	Dir string
	Env []string
	// Config are settings such as core.splitIndex=false.
	Config []string
	// Secrets are kept out of errors.
	Secrets []string
	Input   string
	// Stderr, if set, gets a copy of what git prints there.
	Stderr io.Writer
}

// WithEnv returns a copy with further variables.
func (r Runner) WithEnv(variables ...string) Runner {
	r.Env = slices.Concat(r.Env, variables)
	return r
}

// WithConfig returns a copy with further settings.
func (r Runner) WithConfig(settings ...string) Runner {
	r.Config = slices.Concat(r.Config, settings)
	return r
}

// WithInput returns a copy that gives git this input.
func (r Runner) WithInput(input string) Runner {
	r.Input = input
	return r
}

// WithStderr returns a copy that also writes there what git prints on stderr.
func (r Runner) WithStderr(stderr io.Writer) Runner {
	r.Stderr = stderr
	return r
}

// WithInputList is WithInput for a command that takes -z.
func (r Runner) WithInputList(items []string) Runner {
	return r.WithInput(strings.Join(append(slices.Clip(items), ""), "\x00"))
}

// Stream runs a command and writes its output to out. If git fails, the error has the end of its stderr.
func (r Runner) Stream(ctx context.Context, out io.Writer, args ...string) error {
	tail := redact.NewTail(maxErrorBytes, r.Secrets...)
	stderr := io.Writer(tail)
	if r.Stderr != nil {
		stderr = io.MultiWriter(tail, r.Stderr)
	}
	if r.AsUser {
		if err := r.runAsUser(ctx, args, out, stderr); err != nil {
			return commandError(args[0], err, tail.String())
		}
		return nil
	}
	err := r.runSandboxed(ctx, args, out, stderr)
	if _, exited := errors.AsType[*sandbox.ExitError](err); exited {
		return commandError(args[0], err, withoutProgress(tail.String()))
	}
	return err
}

func commandError(subcommand string, cause error, stderr string) error {
	return fmt.Errorf("git %s: %w: %s", subcommand, cause, strings.TrimSpace(stderr))
}

// progressLine matches git's reports of progress, and hints that only someone at its command line could follow.
var progressLine = regexp.MustCompile(`(?m)^(.*\r|.*, done\.\s*\n|Cloning into .*\n|remote: Total .*\n|hint: .*\n)`)

func withoutProgress(stderr string) string {
	stderr = strings.ReplaceAll(stderr, "\r\n", "\n") // ssh ends its lines with CRLF.
	return progressLine.ReplaceAllString(stderr, "")
}

// arguments puts the settings before the subcommand. No repository may make git run a hook or a monitor.
func (r Runner) arguments(args []string) []string {
	var options []string
	for _, setting := range slices.Concat([]string{"core.hooksPath=" + os.DevNull, "core.fsmonitor=false"}, r.Config) {
		options = append(options, "-c", setting)
	}
	return append(options, args...)
}

// Run runs a command and discards its output.
func (r Runner) Run(ctx context.Context, args ...string) error {
	return r.Stream(ctx, io.Discard, args...)
}

// Text returns a command's output without its last line feed. If the command fails, it is the output so far.
func (r Runner) Text(ctx context.Context, args ...string) (string, error) {
	out := boundedBuffer{limit: maxSandboxedOutputBytes}
	if r.AsUser {
		out.limit = math.MaxInt
	}
	err := r.Stream(ctx, &out, args...)
	return strings.TrimSuffix(out.content.String(), "\n"), err
}

// List returns the items that a command prints with -z.
func (r Runner) List(ctx context.Context, args ...string) ([]string, error) {
	text, err := r.Text(ctx, args...)
	if err != nil {
		return nil, err
	}
	return strings.FieldsFunc(text, func(c rune) bool { return c == 0 }), nil
}

type boundedBuffer struct {
	limit   int
	content strings.Builder
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(p) > b.limit-b.content.Len() {
		return 0, fmt.Errorf("git printed over %d MiB", b.limit>>20)
	}
	return b.content.Write(p)
}
