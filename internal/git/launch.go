package git

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

const stopTimeout = 10 * time.Second

var sandboxedVariables = []string{
	"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TEMPLATE_DIR=", "LC_ALL=C", "GIT_TERMINAL_PROMPT=0",
	"GIT_LITERAL_PATHSPECS=1", "GIT_LFS_SKIP_SMUDGE=1", "GIT_NO_REPLACE_OBJECTS=1",
}

// runSandboxed returns an error that wraps exec.ErrNotFound if the node has no git.
func (r Runner) runSandboxed(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	program := r.Spec.LookPath("git")
	if program == "" {
		return fmt.Errorf("%w; install git on the node", &exec.Error{Name: "git", Err: exec.ErrNotFound})
	}
	spec := r.Spec.WithEnv(sandboxedVariables...).WithEnv(r.Env...)
	if authorities := confine.Lookup(spec.Environ(), "SSL_CERT_FILE"); authorities != "" {
		spec = spec.WithEnv("GIT_SSL_CAINFO=" + authorities)
	}
	spec.Mark = rand.Text()
	command := sandbox.Command{Path: program, Args: r.WithConfig("gc.auto=0", "maintenance.auto=false").arguments(args), Dir: r.Dir}
	return sandbox.Run(ctx, spec, command, sandbox.RunOptions{
		Input: []byte(r.Input), Stdout: stdout, Stderr: stderr, StopTimeout: stopTimeout,
	})
}

// runAsUser needs no supervisor, which would take git's terminal away and end the user's credential helpers.
func (r Runner) runAsUser(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	command := exec.CommandContext(ctx, "git", append([]string{"-C", r.Dir}, r.arguments(args)...)...)
	command.Env = append(os.Environ(), r.Env...)
	command.Stdin = strings.NewReader(r.Input)
	command.Stdout = stdout
	command.Stderr = stderr
	return command.Run()
}
