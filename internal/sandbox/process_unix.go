//go:build linux || darwin

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

const sweepInterval = 100 * time.Millisecond

// tree is the supervisor of a command, with the pipes to it.
type tree struct {
	supervisor *exec.Cmd
	control    io.WriteCloser
	reports    *os.File
	mark       string
}

func startTree(spec Spec, command Command, ends stdio) (*tree, error) {
	ruleset, err := spec.ruleset()
	if err != nil {
		return nil, fmt.Errorf("confine: %w", err)
	}
	defer closeFiles(ruleset)
	t, err := startSupervisor(spec.Mark, ends, command.Lock, ruleset)
	if err != nil {
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}

	launch := supervisor.Launch{
		Dir:         command.Dir,
		Path:        command.Path,
		Args:        append([]string{command.Path}, command.Args...),
		Env:         environment(spec),
		Unconfined:  spec.Confinement == Unconfined,
		HasRuleset:  ruleset != nil,
		StreamInput: command.StreamInput,
	}
	// A supervisor that dies before it reports may have started the command. So only a report counts as a failure to
	// start, and wait deals with everything else.
	_, _ = t.control.Write(launch.Encode())
	failure, _ := supervisor.ReadFrame(t.reports)
	if len(failure) > 0 {
		closeFiles(t.reports)
		_ = t.supervisor.Wait() // It exits by itself after that report.
		return nil, errors.New(string(failure))
	}
	return t, nil
}

func startSupervisor(mark string, ends stdio, lock, ruleset *os.File) (*tree, error) {
	self, err := Self()
	if err != nil {
		return nil, err
	}
	reports, reportsEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeFiles(reportsEnd)

	process := &exec.Cmd{
		Path: self,
		Args: []string{supervisor.Name},
		Dir:  "/",
		// The command's environment goes through the pipe, where it cannot configure the supervisor.
		Env:         []string{markVariable(mark), "GOMAXPROCS=1"},
		Stdout:      ends.stdout,
		Stderr:      ends.stderr,
		ExtraFiles:  supervisor.ExtraFiles{Reports: reportsEnd, Lock: lock, Ruleset: ruleset, Stdin: ends.stdin}.List(),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // The terminal's signals must not reach it.
	}
	control, err := process.StdinPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		closeFiles(reports)
		return nil, err
	}
	return &tree{supervisor: process, control: control, reports: reports, mark: mark}, nil
}

func (t *tree) send(input []byte) {
	_, _ = t.control.Write(supervisor.Frame(input)) // If this fails the supervisor is gone, and wait says why.
}

func (t *tree) stop() {
	_ = t.control.Close()
	_ = t.supervisor.Process.Signal(syscall.SIGCONT) // The supervisor may have been suspended.
}

// wait returns when the whole tree is gone.
func (t *tree) wait() Exit {
	defer closeFiles(t.reports)
	report, reportErr := supervisor.ReadFrame(t.reports)
	if err := t.supervisor.Wait(); err != nil {
		t.sweepUntilGone()
		return Exit{Failure: "its supervisor ended with " + err.Error()}
	}
	if reportErr != nil {
		return Exit{Failure: "its supervisor did not report an exit"}
	}
	return supervisor.DecodeExit(report)
}

// sweepUntilGone polls, because processes whose supervisor has died are nobody's children to wait for.
func (t *tree) sweepUntilGone() {
	for {
		left, err := Sweep(t.mark)
		if err == nil && len(left) == 0 {
			return
		}
		time.Sleep(sweepInterval)
	}
}

func marked(mark string) ([]proctable.Process, error) {
	return proctable.Family(func(p proctable.Process) bool { return p.Marked(mark) })
}

// Remaining returns the processes with this mark, which have been told to stop. It resumes their supervisor, in case
// the supervisor was suspended.
func Remaining(mark string) []proctable.Process {
	processes, _ := marked(mark) // The list is only for a message.
	if i := slices.IndexFunc(processes, IsSupervisor); i >= 0 {
		processes[i].Signal(syscall.SIGCONT)
	}
	return processes
}

// Sweep kills the processes with this mark, and returns them. It is for a tree whose supervisor has died. The tree is
// gone when a sweep finds nothing.
func Sweep(mark string) ([]proctable.Process, error) {
	processes, err := marked(mark)
	for _, process := range slices.Backward(processes) { // Children go first, while their parents still lead to them.
		process.Signal(syscall.SIGKILL)
	}
	return processes, err
}
