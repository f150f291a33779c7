//go:build linux || darwin

package supervisor

import (
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

const (
	firstScanDelay = 2 * time.Millisecond
	maxScanDelay   = 250 * time.Millisecond
)

func init() {
	if len(os.Args) > 0 && os.Args[0] == Name {
		supervise()
		syscall.Exit(0)
	}
}

// supervise returns only when there is no tree, so that its exit proves that there is none.
func supervise() {
	syscall.CloseOnExec(reportsFD)
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(rulesetFD)
	syscall.CloseOnExec(stdinFD)
	reports := os.NewFile(reportsFD, "reports")
	report := func(text string) { _, _ = reports.Write(Frame([]byte(text))) } // Nobody may be listening.

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)

	child, err := startChild()
	if err != nil {
		report(err.Error())
		return
	}
	report("")

	exited, childless, orphaned := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(childless)
		reap(child.pid, func(status syscall.WaitStatus) {
			report(describe(status))
			close(exited)
		})
	}()
	go func() {
		defer close(orphaned)
		child.relayInput()
	}()

	tree := watchTree(childless)
	var patience time.Duration
	select {
	case <-exited:
		patience = firstScanDelay // Most leave nothing behind, and then need no scan.
	case <-orphaned:
	case <-stop:
	}
	tree.end(patience)
	_ = child.stdin.Close() // Only now: Pi would take an earlier end of input for the end of a prompt.
}

type child struct {
	pid   int
	stdin *os.File
}

func startChild() (*child, error) {
	launch, err := ReadLaunch(os.Stdin)
	if err != nil {
		return nil, err
	}
	attributes, err := adoptDescendants()
	if err != nil {
		return nil, err
	}
	var input, stdin *os.File
	if launch.Streamed {
		input = os.NewFile(stdinFD, "stdin")
	} else if input, stdin, err = os.Pipe(); err != nil {
		return nil, err
	}
	pid, err := spawn(launch, input, attributes)
	if err != nil {
		return nil, &os.PathError{Op: "start", Path: launch.Path, Err: err}
	}
	_ = input.Close()
	return &child{pid, stdin}, nil
}

func forkExec(launch Launch, input *os.File, attributes *syscall.SysProcAttr) (int, error) {
	return syscall.ForkExec(launch.Path, launch.Args, &syscall.ProcAttr{
		Dir: launch.Dir, Env: launch.Env, Files: []uintptr{input.Fd(), 1, 2}, Sys: attributes,
	})
}

// relayInput passes on the input once all of it is here, and returns when the node agent hangs up.
func (c *child) relayInput() {
	input, err := ReadFrame(os.Stdin)
	if err != nil {
		return
	}
	go func() {
		_, _ = c.stdin.Write(input) // Fails only if the child has stopped reading.
		_ = c.stdin.Close()
	}()
	_, _ = ReadFrame(os.Stdin)
}

// reap collects children, adopted ones too, until there are none.
func reap(child int, childExited func(syscall.WaitStatus)) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err == syscall.ECHILD {
			return
		}
		if err == nil && pid == child {
			child = 0
			childExited(status)
		}
	}
}

func describe(status syscall.WaitStatus) string {
	if status.Signaled() {
		return "signal: " + status.Signal().String()
	}
	return "exit status " + strconv.Itoa(status.ExitStatus())
}

// end asks the tree to go, makes it go after the grace, and tries for as long as anything is left.
func (t *tree) end(patience time.Duration) {
	deadline := time.Now().Add(Grace)
	asked := map[proctable.ID]bool{}
	for delay := patience; !t.goneWithin(delay); delay = min(max(2*delay, 2*firstScanDelay), maxScanDelay) {
		first := len(asked) == 0
		for _, process := range t.members() {
			switch {
			case time.Now().After(deadline):
				process.Signal(syscall.SIGKILL)
			// A later process with a living parent may be that parent's way of cleaning up.
			case !asked[process.ID] && (first || process.Parent == os.Getpid() || process.Parent == 1):
				asked[process.ID] = true
				process.Signal(syscall.SIGTERM)
				process.Signal(syscall.SIGCONT)
			}
		}
	}
}
