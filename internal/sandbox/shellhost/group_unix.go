//go:build unix

package shellhost

import (
	"os"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// killGroup first suspends the leader. That proves that the group's id has not been reused, and keeps it from being reused.
func killGroup(leader *os.Process) {
	if leader.Signal(syscall.SIGSTOP) == nil {
		_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // A process that has left the group ends with the Turn.
		_ = leader.Kill()
	}
}
