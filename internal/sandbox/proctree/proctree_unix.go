//go:build linux || darwin

package proctree

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

const sweepInterval = 100 * time.Millisecond

// Start runs the command under a supervisor, in a process group of its own. The command's stdin
// stays open and empty until Send.
func Start(command Command) (*Tree, error) {
	launch := supervisor.Launch{Dir: command.Dir, Path: command.Path, Args: append([]string{command.Path}, command.Args...), Env: command.environment()}
	launch.Streamed = command.Stdin != nil
	if strings.Contains(strings.Join(slices.Concat(launch.Args, command.Env), ""), "\x00") {
		return nil, errors.New("an argument or an environment variable holds a NUL")
	}
	var ruleset *os.File
	if command.Confine != nil {
		var err error
		if ruleset, err = command.Confine(); err != nil {
			return nil, fmt.Errorf("confine: %w", err)
		}
		defer ruleset.Close()
		launch.Confined, launch.Landlocked = true, ruleset != nil
	}
	process, control, reports, err := startSupervisor(command, ruleset)
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	tree := &Tree{
		// If the write fails the supervisor is gone, and the exit tells why.
		input: func(input []byte) { _, _ = control.Write(supervisor.Frame(input)) },
		stop:  func() { _, _ = control.Close(), process.Process.Signal(syscall.SIGCONT) }, // In case it was stopped.
		gone:  make(chan struct{}),
	}

	_, _ = control.Write(launch.Frames())
	// A supervisor that dies before it reports may have started the child, so it counts as started.
	refusal, _ := supervisor.ReadFrame(reports)
	if len(refusal) > 0 {
		return nil, errors.Join(errors.New(string(refusal)), reports.Close(), process.Wait())
	}
	go tree.await(process, reports, command.Mark)
	return tree, nil
}

func startSupervisor(command Command, ruleset *os.File) (process *exec.Cmd, control io.WriteCloser, reports *os.File, err error) {
	self, err := Self()
	if err != nil {
		return nil, nil, nil, err
	}
	reports, reportsEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer reportsEnd.Close()

	process = &exec.Cmd{
		Path: self, Args: []string{supervisor.Name}, Dir: "/",
		// The child's environment goes through the pipe, where it cannot configure the supervisor.
		Env:    []string{command.markVariable(), "GOMAXPROCS=1"},
		Stdout: command.Stdout, Stderr: command.Stderr,
		ExtraFiles:  []*os.File{reportsEnd, command.Lock, ruleset, command.Stdin},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // Out of reach of the terminal's signals.
	}
	if control, err = process.StdinPipe(); err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, nil, nil, errors.Join(err, reports.Close())
	}
	return process, control, reports, nil
}

func (t *Tree) await(process *exec.Cmd, reports *os.File, mark string) {
	defer close(t.gone)
	defer reports.Close()
	exit, _ := supervisor.ReadFrame(reports)
	t.exit = string(exit)

	if err := process.Wait(); err != nil {
		t.exit = "its supervisor ended with " + err.Error()
		for left, err := Sweep(mark); len(left) > 0 || err != nil; left, err = Sweep(mark) {
			time.Sleep(sweepInterval)
		}
	}
}

// Members returns the processes of the tree with this mark.
func Members(mark string) ([]proctable.Process, error) {
	return proctable.Family(func(p proctable.Process) bool { return p.Marked(mark) })
}

// Remaining returns the members of a tree that has been told to go. It wakes the supervisor, in case
// that was stopped.
func Remaining(mark string) []proctable.Process {
	members, _ := Members(mark) // The caller knows that there are some, whether they can be named or not.
	if i := slices.IndexFunc(members, IsSupervisor); i >= 0 {
		members[i].Signal(syscall.SIGCONT)
	}
	return members
}

// Sweep kills what it finds of a tree whose supervisor has died, and returns that. The tree is gone
// when a sweep finds nothing.
func Sweep(mark string) ([]proctable.Process, error) {
	members, err := Members(mark)
	for _, process := range slices.Backward(members) { // Children first, while their parents show them.
		process.Signal(syscall.SIGKILL)
	}
	return members, err
}
