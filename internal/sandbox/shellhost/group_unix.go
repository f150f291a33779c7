//go:build unix

package shellhost

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// killGroup first stops the leader, which proves that the group's id is still its own and keeps it so.
func killGroup(leader *os.Process) {
	if leader.Signal(syscall.SIGSTOP) == nil {
		_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // What escapes ends with the Turn.
		_ = leader.Kill()
	}
}
