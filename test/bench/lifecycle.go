package main

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func benchCancel(b *bench) {
	s := b.startServer(b.dir)
	session := s.open(rig.NewSession("bench"))
	prompt := b.model.On("Work.", scripted.Bash("setsid sleep 600 & tail -f /dev/null; true"))
	var supervisorMemory float64
	took := medians(11, func() time.Duration {
		turn := rig.NewTurn(session, prompt)
		s.create(turn)
		tree := s.awaitProcess("tail")
		supervisorPID := tree[slices.IndexFunc(tree, sandbox.IsSupervisor)].PID
		supervisorMemory = max(supervisorMemory, privateMegabytes(supervisorPID))
		return timeAfter(shortPause, func() {
			s.cancel(turn)
			s.awaitEnd(turn)
		})
	})
	b.report(
		absolute("Cancel to Finished", millis(took[0]), 300, "ms"),
		absolute("The supervisor's private memory", supervisorMemory, 10, "MB"))
}

// awaitProcess returns the server's descendants once one of them has the name.
func (s *server) awaitProcess(name string) []proctable.Process {
	var tree []proctable.Process
	check(wait.PollUntilContextTimeout(s.ctx, 20*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		tree = s.descendants()
		return slices.ContainsFunc(tree, func(p proctable.Process) bool { return p.Name == name }), nil
	}))
	return tree
}

// benchSupervisor times the real binary as the supervisor of a program that does nothing.
func benchSupervisor(b *bench) {
	program := must(exec.LookPath("true"))
	reports := must(os.OpenFile(os.DevNull, os.O_WRONLY, 0))
	defer reports.Close()
	launch := supervisor.Launch{Dir: b.dir, Path: program, Args: []string{program}}

	alone := timed(func() { check(exec.CommandContext(b.ctx, program).Run()) })
	supervised := timed(func() {
		process := &exec.Cmd{
			Path:       rig.Binary(),
			Args:       []string{supervisor.Name},
			Env:        []string{"GOMAXPROCS=1"},
			ExtraFiles: []*os.File{reports, nil},
		}
		control := must(process.StdinPipe())
		must(control.Write(launch.Encode()))
		check(process.Run())
	})
	took := medians(51, alone, supervised)
	b.report(overhead("A confined command under the supervisor", took[1], "the command alone", took[0], 15))
}
