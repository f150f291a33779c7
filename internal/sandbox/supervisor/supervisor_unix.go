//go:build linux || darwin

package supervisor

import (
	"os"
	"os/signal"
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

// supervise returns only when there is no tree, so the supervisor's exit proves that the tree is gone.
func supervise() {
	syscall.CloseOnExec(reportsFD)
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(rulesetFD)
	syscall.CloseOnExec(stdinFD)
	reports := os.NewFile(reportsFD, "reports")
	report := func(payload []byte) { _, _ = reports.Write(Frame(payload)) } // The node agent may have died.

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT)

	child, err := startChild()
	if err != nil {
		report([]byte(err.Error()))
		return
	}
	report(nil)

	exited := make(chan struct{})
	childless := make(chan struct{})
	disconnected := make(chan struct{})
	go func() {
		defer close(childless)
		reap(child.pid, func(status syscall.WaitStatus) {
			report(ExitOf(status).Encode())
			close(exited)
		})
	}()
	go func() {
		defer close(disconnected)
		child.relayInput()
	}()

	tree := watchTree(childless)
	var scanDelay time.Duration
	select {
	case <-exited:
		scanDelay = firstScanDelay // Most children leave nothing behind, and then need no scan.
	case <-disconnected:
	case <-stop:
	}
	tree.end(scanDelay)
	_ = child.stdin.Close() // Pi would take an earlier end of input for the end of a prompt.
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
	if launch.StreamInput {
		input = os.NewFile(stdinFD, "stdin")
	} else {
		input, stdin, err = os.Pipe()
	}
	if err != nil {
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

// relayInput passes on the input once all of it is here, and returns when the node agent closes the pipe.
func (c *child) relayInput() {
	input, err := ReadFrame(os.Stdin)
	if err != nil {
		return
	}
	go func() {
		_, _ = c.stdin.Write(input) // This fails only if the child has stopped reading.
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
			child = 0 // A later descendant may reuse the pid.
			childExited(status)
		}
	}
}

// end sends the tree SIGTERM, and SIGKILL after the grace period. It returns when the tree is gone.
func (t *tree) end(scanDelay time.Duration) {
	deadline := time.Now().Add(Grace)
	terminated := map[proctable.ID]bool{}
	for !t.goneWithin(scanDelay) {
		firstScan := len(terminated) == 0
		for _, process := range t.members() {
			// A process that appears later and has a living parent may be part of that parent's clean-up.
			orphan := process.Parent == os.Getpid() || process.Parent == 1
			switch {
			case time.Now().After(deadline):
				process.Signal(syscall.SIGKILL)
			case !terminated[process.ID] && (firstScan || orphan):
				terminated[process.ID] = true
				process.Signal(syscall.SIGTERM)
				process.Signal(syscall.SIGCONT)
			}
		}
		scanDelay = min(2*max(scanDelay, firstScanDelay), maxScanDelay)
	}
}
