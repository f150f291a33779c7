//go:build unix

package local

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Terminal returns a number that is the same for all commands that are typed in one terminal.
func Terminal() int {
	session, _ := unix.Getsid(0) // It cannot fail for this process.
	return session
}
