// Package sandbox starts every process that the node agent runs. A Spec says what the process may reach, and Start
// runs it under a supervisor, so that the process and all its descendants can be stopped and are known to be gone.
package sandbox

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

// Confinement says how strictly a Spec's paths are enforced.
type Confinement int

const (
	// Required refuses to start a process on a host that cannot confine files.
	Required Confinement = iota
	// BestEffort confines a process as far as the host can, and starts it in any case.
	BestEffort
	// Unconfined gives a process all the access and privileges of the node agent.
	Unconfined
)

// Spec says what a process and its descendants may reach. The zero Spec allows nothing: no process starts under it.
//
// A Spec is plain data, with no pointers or functions, so that Digest covers every field.
type Spec struct {
	Confinement Confinement
	// Host provides the system's directories, the toolchains and a few variables.
	Host confine.Host
	// Own are the paths that the process needs for its work. The agent must be unable to replace them by links.
	Own confine.Paths
	// Granted are the paths that the administrator has added. They never reach the data directory or a credential.
	Granted confine.Paths
	// Env is added to the host's variables, and replaces variables of the same name.
	Env []string
	// Mark is put in the environment of the processes. Sweep finds them by it, even from a later node agent.
	Mark string
}

// WithPaths returns a copy of the Spec with further paths of its own.
func (s Spec) WithPaths(paths confine.Paths) Spec {
	s.Own = s.Own.With(paths)
	return s
}

// WithEnv returns a copy of the Spec with further variables.
func (s Spec) WithEnv(variables ...string) Spec {
	s.Env = slices.Concat(s.Env, variables)
	return s
}

// Environ returns the variables that a process gets. Where a name repeats, the last value counts.
func (s Spec) Environ() []string { return slices.Concat(s.Host.Environment(), s.Env) }

// LookPath returns the first of the programs that is on the process's PATH, or "" if none is.
func (s Spec) LookPath(names ...string) string {
	for _, name := range names {
		if path := confine.LookPath(s.Environ(), name); path != "" {
			return path
		}
	}
	return ""
}

// Check returns a problem if no process can start under the Spec.
func (s Spec) Check() error {
	if s.Confinement == BestEffort || s.Confinement == Unconfined || s.Host.ConfinesFiles() {
		return nil
	}
	return problem.New(reason.ConfinementUnavailable,
		"The node cannot keep the agent from the rest of its files, which takes Linux 6.2 or later with Landlock. "+
			"To run it with all of its user's access, set spec.sandbox.allowUnconfined in Settings, "+
			"or pass --allow-unconfined to piloop run.")
}

// Digest changes whenever a process started now would get different access or variables. It covers every field but
// Mark, and the identity of the files that the paths lead to.
func (s Spec) Digest() string {
	s.Mark = ""
	description := fmt.Appendf(nil, "%#v %q", s, s.Host.Stamp(s.Own.With(s.Granted)))
	return fmt.Sprintf("%x", sha256.Sum256(description))
}

// ruleset returns the Landlock ruleset for the Spec, or nil if there is none to apply.
func (s Spec) ruleset() (*os.File, error) {
	if s.Confinement == Unconfined {
		return nil, nil
	}
	return s.Host.Ruleset(s.Own, s.Granted)
}
