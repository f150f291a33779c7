package supervisor

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// The confiner is another run of this binary, which confines itself and then executes the child. A thread of the
// supervisor cannot do this, because the child could then trace that thread.
const confinerName = "piloop-confine"

// The confiner's further descriptors. rulesetFD is the same as the supervisor's.
const (
	failureFD = 3
	launchFD  = 4
)

const (
	prSetNoNewPrivs         = 38
	capabilityVersion       = 0x20080522
	sysLandlockRestrictSelf = 446
)

func init() {
	if len(os.Args) > 0 && os.Args[0] == confinerName {
		err := becomeChild()
		_, _ = syscall.Write(failureFD, []byte(err.Error()))
		syscall.Exit(1)
	}
}

func spawn(launch Launch, input *os.File, attributes *syscall.SysProcAttr) (int, error) {
	if launch.Unconfined {
		return forkExec(launch, input, attributes)
	}
	failure, failureEnd, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer failure.Close()
	launchEnd, launches, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	files := []uintptr{input.Fd(), 1, 2, failureEnd.Fd(), launchEnd.Fd()}
	if launch.HasRuleset {
		files = append(files, rulesetFD)
	}
	// The confiner does not get the child's environment, which must have no effect before the process is confined.
	confiner := &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: attributes}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{confinerName}, confiner)
	_ = failureEnd.Close()
	_ = launchEnd.Close()
	if err != nil {
		return 0, err
	}
	_, _ = launches.Write(launch.Encode()) // If the confiner has died, its exit is reported as the child's.
	_ = launches.Close()
	if cause, _ := io.ReadAll(failure); len(cause) > 0 {
		return 0, errors.New(string(cause))
	}
	return pid, nil
}

// becomeChild returns only if it fails. It runs on the main thread, whose restrictions exec keeps.
func becomeChild() error {
	for _, fd := range []int{failureFD, launchFD, rulesetFD} {
		syscall.CloseOnExec(fd)
	}
	launch, err := ReadLaunch(os.NewFile(launchFD, "launch"))
	if err != nil {
		return err
	}
	if err := syscall.Chdir(launch.Dir); err != nil {
		return &os.PathError{Op: "chdir", Path: launch.Dir, Err: err}
	}
	// This also keeps root from getting its capabilities back with the exec.
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, prSetNoNewPrivs, 1, 0, 0, 0, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	header := [2]uint32{capabilityVersion, 0}
	var noCapabilities [6]uint32
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&noCapabilities)), 0)
	if errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	if launch.HasRuleset {
		if _, _, errno := syscall.RawSyscall(sysLandlockRestrictSelf, rulesetFD, 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_restrict_self", errno)
		}
	}
	return syscall.Exec(launch.Path, launch.Args, launch.Env)
}
