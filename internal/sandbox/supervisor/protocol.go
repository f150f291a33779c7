// Package supervisor is the process between the node agent and a child. It starts the child, gives it a whole input or
// none, and exits only when the child and all its descendants are gone. It ends them when the child exits or when its
// own stdin closes, which also happens when the node agent dies.
//
// Any binary that imports this package becomes a supervisor when it is started under Name. That happens in init, which
// must come before the slow initialisation of the Kubernetes packages. Go initialises a package once its imports are
// ready, so this package imports little beyond os. That rules out fmt and encoding/json.
package supervisor

import (
	"io"
	"os"
	"strconv"
	"syscall"
	"time"
)

// Name is argv[0] of a supervisor.
const Name = "piloop-supervisor"

// Grace is how long a tree has between SIGTERM and SIGKILL.
const Grace = 2 * time.Second

// ExtraFiles are what a supervisor inherits beside its standard files. On stdin it reads a Launch, and later a frame
// with the child's input. Its stdout and stderr become the child's.
type ExtraFiles struct {
	// Reports gets two frames: why the child could not start (empty if it did), and then its Exit.
	Reports *os.File
	// Lock is kept open until the tree is gone.
	Lock *os.File
	// Ruleset is the Landlock ruleset of a Launch with HasRuleset.
	Ruleset *os.File
	// Stdin is the child's stdin in a Launch with StreamInput.
	Stdin *os.File
}

// The descriptors of the ExtraFiles, in the order of List.
const (
	reportsFD = 3 + iota
	lockFD
	rulesetFD
	stdinFD
)

// List returns the files for exec.Cmd.
func (f ExtraFiles) List() []*os.File { return []*os.File{f.Reports, f.Lock, f.Ruleset, f.Stdin} }

// Launch describes the child that a supervisor is to start. No string in it may hold a NUL.
type Launch struct {
	Dir, Path string
	Args, Env []string
	// Unconfined lets the child keep its capabilities, and gain more.
	Unconfined bool
	// HasRuleset puts a confined child under ExtraFiles.Ruleset.
	HasRuleset bool
	// StreamInput gives the child ExtraFiles.Stdin, in place of one whole input.
	StreamInput bool
}

// Encode returns the frame that ReadLaunch takes.
func (l Launch) Encode() []byte {
	return Frame(fields{
		"dir":         {l.Dir},
		"path":        {l.Path},
		"arg":         l.Args,
		"env":         l.Env,
		"unconfined":  {strconv.FormatBool(l.Unconfined)},
		"hasRuleset":  {strconv.FormatBool(l.HasRuleset)},
		"streamInput": {strconv.FormatBool(l.StreamInput)},
	}.encode())
}

// ReadLaunch reads the next frame as a Launch.
func ReadLaunch(r io.Reader) (Launch, error) {
	payload, err := ReadFrame(r)
	if err != nil {
		return Launch{}, err
	}
	f := decodeFields(payload)
	return Launch{
		Dir:         f.text("dir"),
		Path:        f.text("path"),
		Args:        f["arg"],
		Env:         f["env"],
		Unconfined:  f.flag("unconfined"),
		HasRuleset:  f.flag("hasRuleset"),
		StreamInput: f.flag("streamInput"),
	}, nil
}

// Exit says how a command ended. The zero Exit is a success.
type Exit struct {
	// Code is the exit status of a command that exited by itself.
	Code int
	// Signal is the signal that killed the command, or 0.
	Signal     syscall.Signal
	CoreDumped bool
	// Failure says why the command has no status, for example because it could not start.
	Failure string
}

// ExitOf converts the status that the system reports.
func ExitOf(status syscall.WaitStatus) Exit {
	if status.Signaled() {
		return Exit{Signal: status.Signal(), CoreDumped: status.CoreDump()}
	}
	return Exit{Code: status.ExitStatus()}
}

// Success reports whether the command exited with 0.
func (e Exit) Success() bool { return e == Exit{} }

// String words the Exit as os.ProcessState does, such as "exit status 1".
func (e Exit) String() string {
	switch {
	case e.Failure != "":
		return e.Failure
	case e.CoreDumped:
		return "signal: " + e.Signal.String() + " (core dumped)"
	case e.Signal != 0:
		return "signal: " + e.Signal.String()
	}
	return "exit status " + strconv.Itoa(e.Code)
}

// Encode returns the payload that DecodeExit takes.
func (e Exit) Encode() []byte {
	return fields{
		"code":       {strconv.Itoa(e.Code)},
		"signal":     {strconv.Itoa(int(e.Signal))},
		"coreDumped": {strconv.FormatBool(e.CoreDumped)},
		"failure":    {e.Failure},
	}.encode()
}

// DecodeExit returns a failure for a payload that is no Exit, so that it never passes for a success.
func DecodeExit(payload []byte) Exit {
	f := decodeFields(payload)
	code, codeErr := strconv.Atoi(f.text("code"))
	signal, signalErr := strconv.Atoi(f.text("signal"))
	if codeErr != nil || signalErr != nil {
		return Exit{Failure: "its exit status could not be read"}
	}
	return Exit{Code: code, Signal: syscall.Signal(signal), CoreDumped: f.flag("coreDumped"), Failure: f.text("failure")}
}
