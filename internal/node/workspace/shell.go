package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/proctree"
)

// endTimeout is how long a command of piloop's own gets to end.
const endTimeout = 10 * time.Second

// CheckSandbox says why nothing may run in this sandbox on this node.
func (s *Store) CheckSandbox(sandbox Sandbox) error {
	if sandbox.Unconfined || s.Host.ConfinesFiles() {
		return nil
	}
	return problem.New(reason.ConfinementUnavailable,
		"The node cannot keep the agent from the rest of its files, which takes Linux 6.2 or later with Landlock. "+
			"To run it with all of its user's access, set spec.sandbox.allowUnconfined in Settings, or pass --allow-unconfined to piloop run.")
}

// Environment returns what the agent's commands get beside the host's own variables, having made
// the directories that it names.
func (w *Workspace) Environment() ([]string, error) {
	home, temp := w.private("home"), w.temp()
	direct := strings.Trim(confine.Lookup(w.store.Host.Environment(), "NO_PROXY")+",127.0.0.1,localhost", ",") // For the relay.
	return slices.Concat([]string{
		"HOME=" + home, "USERPROFILE=" + home, "TMPDIR=" + temp, "TMP=" + temp, "TEMP=" + temp, "NO_PROXY=" + direct, "no_proxy=" + direct,
		"GIT_CEILING_DIRECTORIES=" + w.store.Dir(""), // The data directory may lie in a repository.
		// Nobody is there to close an editor or a pager, or to type a password.
		"GIT_EDITOR=true", "GIT_SEQUENCE_EDITOR=true", "EDITOR=true", "VISUAL=true", "GIT_PAGER=cat", "PAGER=cat", "GIT_TERMINAL_PROMPT=0",
	}, w.identity(), w.Env), errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(temp, 0o700))
}

func (w *Workspace) identity() []string {
	name, email := cmp.Or(w.GitName, "piloop"), cmp.Or(w.GitEmail, "piloop@localhost")
	return []string{"GIT_AUTHOR_NAME=" + name, "GIT_AUTHOR_EMAIL=" + email, "GIT_COMMITTER_NAME=" + name, "GIT_COMMITTER_EMAIL=" + email}
}

// Confine returns the ruleset of the agent's commands, with further paths of their own.
func (w *Workspace) Confine(more confine.Paths) (*os.File, error) {
	return w.confine(more.With(w.Own()), w.Granted)
}

// Confinement differs whenever Confine would allow something else.
func (w *Workspace) Confinement(more confine.Paths) string {
	return fmt.Sprint(w.Unconfined, w.store.Host.Stamp(more.With(w.Own()), w.Granted))
}

// Own are the directories that the agent has in any case.
func (w *Workspace) Own() confine.Paths {
	paths := confine.Paths{Read: []string{w.Dir(), w.OwnDir()}, Write: []string{w.private("home"), w.temp()}}
	if !w.loan.ReadOnly {
		paths.Write = append(paths.Write, w.Dir())
	}
	return paths
}

func (w *Workspace) confine(own, granted confine.Paths) (*os.File, error) {
	if err := w.store.CheckSandbox(w.Sandbox); err != nil {
		return nil, err
	}
	return w.store.Host.Ruleset(own, granted)
}

// Mark is the same for all of a Session's commands, so that a later node agent can find them.
func (w *Workspace) Mark() string { return "piloop-" + w.session }

// Sweep kills what is left of commands that were given up on, or that an earlier node agent ran,
// and returns that.
func (s *Store) Sweep(session string) ([]proctable.Process, error) {
	return proctree.Sweep(s.Of(session, Sandbox{}).Mark())
}

// Shell runs a command with the agent's rights: in the repository if there is just one, and else in
// the work directory. It returns a proctree.ExitError unless the command exits with 0.
func (w *Workspace) Shell(ctx context.Context, layout *Layout, script string, timeout time.Duration, output io.Writer) error {
	env, err := w.Environment()
	shell, lookErr := w.lookPath("bash", "sh")
	if err := cmp.Or(err, lookErr); err != nil {
		return err
	}
	dir := w.Dir()
	if len(layout.Repositories) == 1 {
		dir = filepath.Join(dir, layout.Repositories[0].Name)
	}
	// With -e, a script of several lines fails at its first failure and not only by its last.
	script = "exec 2>&1\n" + strings.ReplaceAll(script, "\r\n", "\n")
	return proctree.Run(ctx, proctree.Command{
		Path: shell, Args: []string{"-e", "-c", script}, Dir: dir, Env: append(w.store.Host.Environment(), env...), Mark: w.Mark(),
		Confine: func() (*os.File, error) { return w.Confine(confine.Paths{}) },
	}, timeout, nil, output, io.Discard)
}

func (w *Workspace) lookPath(names ...string) (string, error) {
	for _, name := range names {
		if path := confine.LookPath(w.store.Host.Environment(), name); path != "" {
			return path, nil
		}
	}
	return "", &exec.Error{Name: names[0], Err: exec.ErrNotFound}
}
