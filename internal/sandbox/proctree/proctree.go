// Package proctree runs a command such that it and everything that it starts can be ended, and be
// known to have ended.
package proctree

import (
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

// Command is what a Tree runs.
type Command struct {
	Path string
	Args []string
	// Env is the whole environment, but for the mark.
	Env []string
	Dir string

	Stdout, Stderr *os.File
	// Stdin, if set, takes the place of Send.
	Stdin *os.File

	// Mark is unique to the tree. Sweep finds the tree by it, also from another process.
	Mark string
	// Lock, if set, stays open until the tree is gone, even if this process dies first.
	Lock *os.File
	// Confine, if set, returns the Landlock ruleset that the tree runs under, which may be nil.
	// On Linux such a tree also has no capabilities, and cannot gain any.
	Confine func() (*os.File, error)
}

func (c Command) markVariable() string { return proctable.MarkVariable + "=" + c.Mark }

// environment has the last value of each variable, and the mark.
func (c Command) environment() []string {
	return (&exec.Cmd{Env: append(slices.Clip(c.Env), c.markVariable())}).Environ()
}

// Self is the path by which a tree can run this program.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // Still this binary after an upgrade has replaced its file.
	}
	return os.Executable()
}

// IsSupervisor goes by the first 15 bytes of the name, which is all that Linux keeps.
func IsSupervisor(process proctable.Process) bool { return process.Name == supervisor.Name[:15] }

// Tree is a running command and its descendants. They are ended when the command exits, on Stop,
// and when this process dies.
type Tree struct {
	input func([]byte)
	stop  func()
	once  sync.Once

	exit string
	gone chan struct{}
}

// Send gives the command its whole input, and then closes that. It does not wait.
func (t *Tree) Send(input []byte) { go t.input(input) }

// Stop begins to end the tree. It does not wait.
func (t *Tree) Stop() { t.once.Do(t.stop) }

// Gone is closed once no process of the tree is left.
func (t *Tree) Gone() <-chan struct{} { return t.gone }

// Exit says how the command ended, such as "exit status 1". It is valid once the tree is gone.
func (t *Tree) Exit() string { return t.exit }
