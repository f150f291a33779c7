package proctree

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

const jobPollInterval = 20 * time.Millisecond

// Start runs the command in a job object, which stands in for the supervisor: Windows ends the job's
// processes when this process dies. The command's stdin stays open and empty until Send.
func Start(command Command) (*Tree, error) {
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	process := exec.Command(command.Path, command.Args...)
	process.Dir, process.Env = command.Dir, command.environment()
	process.Stdout, process.Stderr = command.Stdout, command.Stderr
	process.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	var stdin io.WriteCloser
	if command.Stdin != nil {
		process.Stdin = command.Stdin
	} else {
		stdin, err = process.StdinPipe()
	}
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, errors.Join(err, windows.CloseHandle(job))
	}
	// While this handle is open the pid cannot be reused, so taskkill cannot hit a stranger.
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE
	pinned, err := windows.OpenProcess(access, false, uint32(process.Process.Pid))
	if err == nil {
		err = windows.AssignProcessToJobObject(job, pinned)
	}
	if err != nil {
		return nil, errors.Join(err, process.Process.Kill(), process.Wait(), windows.CloseHandle(job))
	}

	stopped, exited := make(chan struct{}), make(chan struct{})
	tree := &Tree{gone: make(chan struct{}), stop: func() { close(stopped) }, input: func(input []byte) {
		_, _ = stdin.Write(input) // Fails only if the child has stopped reading.
		_ = stdin.Close()
	}}
	go func() {
		defer close(exited)
		_ = process.Wait() // The state has the same.
		tree.exit = process.ProcessState.String()
	}()
	go func() {
		defer close(tree.gone)
		select {
		case <-exited:
		case <-stopped:
			taskkill := taskkillCommand(os.Getenv("SYSTEMROOT"), process.Process.Pid)
			_ = exec.Command(taskkill[0], taskkill[1:]...).Run() // The job says whether it worked.
		}
		for !jobIsEmpty(job) {
			_ = windows.TerminateJobObject(job, 1) // It also holds the orphans that taskkill cannot find.
			time.Sleep(jobPollInterval)
		}
		<-exited
		_, _ = windows.CloseHandle(pinned), windows.CloseHandle(job)
	}()
	return tree, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return 0, errors.Join(err, windows.CloseHandle(job))
	}
	return job, nil
}

func jobIsEmpty(job windows.Handle) bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	return windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil) == nil && accounting.active == 0
}

// Remaining names no process on Windows.
func Remaining(string) []proctable.Process { return nil }

// Sweep has nothing to do on Windows, where a job ends with its owner.
func Sweep(string) ([]proctable.Process, error) { return nil, nil }
