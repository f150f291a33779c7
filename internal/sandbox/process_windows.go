package sandbox

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

const jobPollInterval = 20 * time.Millisecond

// tree is a job object, which takes the place of the supervisor: Windows ends a job's processes when its owner dies.
type tree struct {
	command *exec.Cmd
	stdin   io.WriteCloser
	job     windows.Handle
	// handle keeps the command's pid from being reused, so that taskkill cannot hit another process.
	handle  windows.Handle
	stopped chan struct{}
}

func startTree(spec Spec, command Command, ends stdio) (*tree, error) {
	job, err := newJob()
	if err != nil {
		return nil, err
	}
	t := &tree{command: exec.Command(command.Path, command.Args...), job: job, stopped: make(chan struct{})}
	t.command.Dir = command.Dir
	t.command.Env = environment(spec)
	t.command.Stdout = ends.stdout
	t.command.Stderr = ends.stderr
	t.command.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	if command.StreamInput {
		t.command.Stdin = ends.stdin
	} else {
		t.stdin, err = t.command.StdinPipe()
	}
	if err == nil {
		err = t.startInJob()
	}
	if err != nil {
		t.closeHandles()
		return nil, err
	}
	return t, nil
}

func (t *tree) startInJob() error {
	if err := t.command.Start(); err != nil {
		return err
	}
	var err error
	t.handle, err = windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(t.command.Process.Pid))
	if err == nil {
		err = windows.AssignProcessToJobObject(t.job, t.handle)
	}
	if err != nil {
		_ = t.command.Process.Kill()
		_ = t.command.Wait()
	}
	return err
}

func (t *tree) closeHandles() {
	_ = windows.CloseHandle(t.handle)
	_ = windows.CloseHandle(t.job)
}

func (t *tree) send(input []byte) {
	_, _ = t.stdin.Write(input) // This fails only if the command has stopped reading.
	_ = t.stdin.Close()
}

func (t *tree) stop() { close(t.stopped) }

// wait returns when the whole tree is gone.
func (t *tree) wait() Exit {
	defer t.closeHandles()
	exited := make(chan struct{})
	var waitErr error
	go func() {
		defer close(exited)
		waitErr = t.command.Wait()
	}()
	select {
	case <-exited:
	case <-t.stopped:
		taskkill := taskkillCommand(os.Getenv("SYSTEMROOT"), t.command.Process.Pid)
		_ = exec.Command(taskkill[0], taskkill[1:]...).Run() // The job shows whether it worked.
	}
	for !jobIsEmpty(t.job) {
		_ = windows.TerminateJobObject(t.job, 1) // The job also holds the orphans that taskkill cannot find.
		time.Sleep(jobPollInterval)
	}
	<-exited
	if t.command.ProcessState == nil {
		return Exit{Failure: waitErr.Error()}
	}
	return supervisor.ExitOf(t.command.ProcessState.Sys().(syscall.WaitStatus))
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		_ = windows.CloseHandle(job)
		return 0, err
	}
	return job, nil
}

func jobIsEmpty(job windows.Handle) bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	err := windows.QueryInformationJobObject(job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err == nil && accounting.active == 0
}

// Remaining cannot list processes on Windows.
func Remaining(string) []proctable.Process { return nil }

// Sweep has nothing to do on Windows, where a job ends with its owner.
func Sweep(string) ([]proctable.Process, error) { return nil, nil }
