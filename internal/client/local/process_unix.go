//go:build unix

package local

import (
	"syscall"

	"golang.org/x/sys/unix"
)

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Terminal tells the commands of one terminal from those of another.
func Terminal() int {
	session, _ := unix.Getsid(0) // It cannot fail for this process.
	return session
}
