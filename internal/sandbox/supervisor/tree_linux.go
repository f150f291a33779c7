package supervisor

import (
	"os"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

const prSetChildSubreaper = 36

// adoptDescendants makes this process the parent of every orphan below it, so that neither setsid
// nor a double fork leaves the tree.
func adoptDescendants() (*syscall.SysProcAttr, error) {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0); errno != 0 {
		return nil, os.NewSyscallError("prctl", errno)
	}
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // Only so that ps does not say "exe".
	// Pdeathsig follows the forking thread, which in init is the main one.
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}, nil
}

// tree is exact on Linux: a subreaper with no children has no descendants.
type tree struct{ childless <-chan struct{} }

func watchTree(childless <-chan struct{}) *tree { return &tree{childless} }

func (t *tree) members() []proctable.Process {
	members, _ := proctable.Family(func(p proctable.Process) bool { return p.Parent == os.Getpid() })
	return members
}

func (t *tree) goneWithin(wait time.Duration) bool {
	select {
	case <-t.childless:
		return true
	case <-time.After(wait):
		return false
	}
}
