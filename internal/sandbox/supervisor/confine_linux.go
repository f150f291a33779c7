package supervisor

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"
)

// A confined child begins as this binary once more, which confines itself and then becomes the
// child. No thread of the supervisor may do that, since the child could then trace it.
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
		_, _ = syscall.Write(failureFD, []byte(becomeChild().Error()))
		syscall.Exit(1)
	}
}

func spawn(launch Launch, input *os.File, attributes *syscall.SysProcAttr) (int, error) {
	if !launch.Confined {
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
	if launch.Landlocked {
		files = append(files, rulesetFD)
	}
	// It does not get the child's environment, which must have no effect before the confinement has.
	pid, err := syscall.ForkExec("/proc/self/exe", []string{confinerName}, &syscall.ProcAttr{Env: os.Environ(), Files: files, Sys: attributes})
	if err := errors.Join(err, failureEnd.Close(), launchEnd.Close()); err != nil {
		return 0, err
	}
	_, _ = launches.Write(launch.Frames()) // If it has died, its exit is reported as the child's.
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
	header, none := [2]uint32{capabilityVersion, 0}, [6]uint32{}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	if launch.Landlocked {
		if _, _, errno := syscall.RawSyscall(sysLandlockRestrictSelf, rulesetFD, 0, 0); errno != 0 {
			return os.NewSyscallError("landlock_restrict_self", errno)
		}
	}
	return syscall.Exec(launch.Path, launch.Args, launch.Env)
}
