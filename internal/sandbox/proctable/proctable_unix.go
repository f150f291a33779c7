//go:build linux || darwin

package proctable

import (
	"bytes"
	"os"
	"syscall"
)

// Family returns the processes that isRoot picks and all their descendants.
func Family(isRoot func(Process) bool) ([]Process, error) {
	table, err := list()
	return family(table, isRoot), err
}

// Marked reports whether the process started with this value of MarkVariable.
func (p Process) Marked(mark string) bool {
	return bytes.Contains(environment(p.PID), []byte(MarkVariable+"="+mark+"\x00"))
}

// Signal signals the process, unless it has ended, even if its pid is in use again.
func (p Process) Signal(signal syscall.Signal) {
	// On Linux the handle is a pidfd. Once the start time confirms it, it cannot go stale.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return
	}
	defer handle.Release()
	if now, found := find(p.PID); found && now.ID == p.ID {
		_ = handle.Signal(signal) // A process that cannot be signalled stays in the table, and is reported.
	}
}
