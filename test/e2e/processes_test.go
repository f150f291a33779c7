package e2e

import (
	"crypto/rand"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/piloop/piloop/test/scripted"
)

// sleepers identifies the sleep processes that one spec has the agent start. It is their argument, so the spec
// finds them independently of the way that piloop does.
type sleepers string

func newSleepers() sleepers {
	digits, _ := rand.Int(rand.Reader, big.NewInt(1e15))
	return sleepers(fmt.Sprint("600.", digits, "1"))
}

const detachedCount = 5

// detach starts processes that leave Pi's group and session, lose their parent, drop their
// environment and ignore SIGTERM. The call returns once they all run.
func (b sleepers) detach() scripted.Reply {
	return scripted.Bash(strings.ReplaceAll(`exec >/dev/null 2>&1
		NAP & nohup NAP & setsid NAP & (env -i setsid /bin/NAP &); (trap '' TERM HUP; setsid NAP &)
		until [ $(grep -lxz `+string(b)+` /proc/[0-9]*/cmdline | wc -l) -gt 5 ]; do sleep 0.01; done`, "NAP", "sleep "+string(b)))
}

// block is a call that never returns.
func (b sleepers) block() scripted.Reply { return scripted.Bash("sleep " + string(b) + "; true") }

func (b sleepers) alive() (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if command, _ := os.ReadFile(path); strings.HasSuffix(string(command), "sleep\x00"+string(b)+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// holdAtExit keeps a process from ending, whatever it is sent, as a hung disk or a debugger can. It is
// traced, and held at the moment of its exit.
func holdAtExit(pid int) (release func()) {
	GinkgoHelper()
	attached, released := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // The thread is the tracer, and ends with this goroutine.
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(pid), 0, unix.PTRACE_O_TRACEEXIT, 0, 0)
		if errno != 0 {
			attached <- errno
			return
		}
		attached <- nil
		<-released
		_ = unix.Kill(pid, unix.SIGKILL)
		for status := unix.WaitStatus(0); !status.Signaled(); {
			_ = unix.PtraceCont(pid, 0)
			if _, err := unix.Wait4(pid, &status, unix.WALL, nil); err != nil && err != unix.EINTR {
				return
			}
		}
	}()
	Expect(<-attached).To(Succeed(), "the tests must be allowed to trace their own descendants")
	release = sync.OnceFunc(func() { close(released) })
	DeferCleanup(release)
	return release
}

// processesIn lists the processes whose working directory is below dir.
func processesIn(dir string) (found []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); strings.HasPrefix(cwd, dir) {
			found = append(found, link)
		}
	}
	return found
}
