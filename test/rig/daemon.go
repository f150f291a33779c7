package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

// Daemon is a server's process.
type Daemon struct {
	Process *os.Process

	output string
	exited chan struct{}
	exit   error
}

// startDaemon sends the command's output to a new *.log in the directory, and returns when it is ready.
func startDaemon(command *exec.Cmd, dir string, ready func(*Daemon) bool) (*Daemon, error) {
	name := filepath.Base(command.Path)
	if name == "nsenter" { // See Host.Enter.
		name = "piloop"
	}
	output, err := os.CreateTemp(dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		return nil, err
	}
	d := &Daemon{Process: command.Process, output: output.Name(), exited: make(chan struct{})}
	go func() {
		d.exit = command.Wait()
		close(d.exited)
	}()

	for deadline := time.After(startTimeout); !ready(d); {
		select {
		case <-d.exited:
			return nil, fmt.Errorf("%s: %w\n%s", command, d.exit, d.Output())
		case <-deadline:
			return nil, fmt.Errorf("%s is not ready (%w)\n%s", command, d.Signal(syscall.SIGKILL), d.Output())
		case <-time.After(5 * time.Millisecond):
		}
	}
	return d, nil
}

// Output is all that the process has printed.
func (d *Daemon) Output() string {
	output, _ := os.ReadFile(d.output)
	return string(output)
}

// Exited is closed once the process has ended.
func (d *Daemon) Exited() <-chan struct{} { return d.exited }

// Wait waits for the process to end, and returns how it did.
func (d *Daemon) Wait() error {
	<-d.exited
	return d.exit
}

// Signal signals the process, and waits for it.
func (d *Daemon) Signal(signal syscall.Signal) error {
	_ = d.Process.Signal(signal) // It may have ended already.
	return d.Wait()
}

// Stop shuts the process down in order.
func (d *Daemon) Stop() error { return d.Signal(syscall.SIGTERM) }
