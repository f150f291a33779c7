package workspace

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/sandbox/proctable"
)

// stopTimeout bounds the wait for a set-up command to end after it has been stopped.
const stopTimeout = 10 * time.Second

// CheckConfinement returns a problem if no command can run on this node with this Config.
func (s *Store) CheckConfinement(config Config) error {
	return s.Workspace("", config).baseSpec().Check()
}

// baseSpec allows nothing but the system and its toolchains.
func (w *Workspace) baseSpec() sandbox.Spec {
	spec := sandbox.Spec{Host: w.store.Host}
	if w.AllowUnconfined {
		spec.Confinement = sandbox.BestEffort
	}
	return spec
}

// git returns a runner that can write only these paths, and has no home.
func (w *Workspace) git(dir string, paths confine.Paths) git.Runner {
	spec := w.baseSpec().WithPaths(paths).WithEnv("HOME=" + w.private("no-home"))
	spec.Granted.Read = w.Granted.Read
	return git.Runner{Spec: spec, Dir: dir}
}

// agentSpec returns the Spec of the agent's commands. It creates their home and their temporary directory.
func (w *Workspace) agentSpec() (sandbox.Spec, error) {
	writable := []string{w.private("home"), w.tempDir()}
	for _, dir := range writable {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return sandbox.Spec{}, err
		}
	}
	if err := w.RestoreAccess(); err != nil {
		return sandbox.Spec{}, err
	}
	if !w.shared.ReadOnly {
		writable = append(writable, w.Dir())
	}
	spec := w.baseSpec()
	spec.Own = confine.Paths{Read: []string{w.Dir(), w.OwnDir()}, Write: writable}
	spec.Granted = w.Granted
	spec.Env = slices.Concat(w.agentVariables(), w.gitIdentity(), w.Env)
	spec.Mark = w.store.mark(w.session)
	return spec, nil
}

func (w *Workspace) agentVariables() []string {
	home := w.private("home")
	temp := w.tempDir()
	// The relay is on loopback, and must not be reached through a proxy.
	noProxy := strings.Trim(confine.Lookup(w.store.Host.Environment(), "NO_PROXY")+",127.0.0.1,localhost", ",")
	return []string{
		"HOME=" + home, "USERPROFILE=" + home, "TMPDIR=" + temp, "TMP=" + temp, "TEMP=" + temp,
		"NO_PROXY=" + noProxy, "no_proxy=" + noProxy,
		"GIT_CEILING_DIRECTORIES=" + w.store.Dir(""), // The data directory may lie in a repository.
		// Nobody is there to close an editor or a pager, or to type a password.
		"GIT_EDITOR=true", "GIT_SEQUENCE_EDITOR=true", "EDITOR=true", "VISUAL=true",
		"GIT_PAGER=cat", "PAGER=cat", "GIT_TERMINAL_PROMPT=0",
	}
}

func (w *Workspace) gitIdentity() []string {
	name := cmp.Or(w.GitName, "piloop")
	email := cmp.Or(w.GitEmail, "piloop@localhost")
	return []string{"GIT_AUTHOR_NAME=" + name, "GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_NAME=" + name, "GIT_COMMITTER_EMAIL=" + email}
}

// mark is the same for all of a Session's scripts and MCP servers, so that a later node agent can find them. It is another
// in a copy of the data directory.
func (s *Store) mark(session string) string { return "piloop-" + s.Dir(session) }

// Sweep kills what is left of the Session's scripts and MCP servers, also from an earlier node agent. It returns the
// processes that it has found.
func (s *Store) Sweep(session string) ([]proctable.Process, error) {
	return sandbox.Sweep(s.mark(session))
}

// RunScript runs a shell script with the agent's rights. It runs in the repository if there is exactly one, and otherwise
// in the work directory. It returns a *sandbox.ExitError if the script fails.
func (w *Workspace) RunScript(ctx context.Context, layout *Layout, script string, stopTimeout time.Duration, output io.Writer) error {
	spec, err := w.agentSpec()
	if err != nil {
		return err
	}
	shell := w.baseSpec().LookPath("bash", "sh") // The Session's own PATH does not choose the shell.
	if shell == "" {
		return &exec.Error{Name: "bash", Err: exec.ErrNotFound}
	}
	script = "exec 2>&1\n" + strings.ReplaceAll(script, "\r\n", "\n")
	// With -e, a script of several lines fails at its first failure and not only by its last line.
	command := sandbox.Command{Path: shell, Args: []string{"-e", "-c", script}, Dir: w.Dir()}
	if len(layout.Repositories) == 1 {
		command.Dir = filepath.Join(w.Dir(), layout.Repositories[0].Name)
	}
	return sandbox.Run(ctx, spec, command, sandbox.RunOptions{Stdout: output, StopTimeout: stopTimeout})
}
