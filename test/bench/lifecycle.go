package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func benchCancel(ctx context.Context, dir string) (rows []row, err error) {
	err = withServer(dir, func(server *rig.Server, model *scripted.Model) error {
		session := rig.NewSession("bench")
		if err := server.OpenSession(ctx, session); err != nil {
			return err
		}
		prompt := model.On("Work.", scripted.Bash("setsid sleep 600 & tail -f /dev/null; true"))
		var memory float64
		took, err := medians(11, func() (time.Duration, error) {
			turn := rig.NewTurn(session, prompt)
			if err := server.Create(ctx, turn); err != nil {
				return 0, err
			}
			tree, err := awaitProcess(ctx, server, "tail")
			if err != nil {
				return 0, err
			}
			private, err := privateMegabytes(tree[slices.IndexFunc(tree, sandbox.IsSupervisor)].PID)
			if memory = max(memory, private); err != nil {
				return 0, err
			}
			return timed(func() error {
				err := server.Patch(ctx, turn, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`)))
				return errors.Join(err, rig.Await(ctx, server, &v1alpha1.TurnList{}, turn, turn.Finished))
			})()
		})
		if err == nil {
			rows = []row{absolute("Cancel to Finished", took[0].Seconds()*1000, 300, "ms"), absolute("The supervisor's private memory", memory, 10, "MB")}
		}
		return err
	})
	return rows, err
}

// awaitProcess returns the server's descendants once one of them has the name.
func awaitProcess(ctx context.Context, server *rig.Server, name string) ([]proctable.Process, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		tree, err := proctable.Family(func(p proctable.Process) bool { return p.Parent == server.Process.Pid })
		if err != nil || slices.ContainsFunc(tree, func(p proctable.Process) bool { return p.Name == name }) {
			return tree, err
		}
	}
	return nil, fmt.Errorf("the agent did not start %s", name)
}

func privateMegabytes(pid int) (total float64, err error) {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
	for lines := bufio.NewScanner(strings.NewReader(string(rollup))); lines.Scan(); {
		var kind string
		var kilobytes float64
		if _, err := fmt.Sscan(lines.Text(), &kind, &kilobytes); err == nil && strings.HasPrefix(kind, "Private_") {
			total += kilobytes / 1024
		}
	}
	return total, err
}

// benchSupervisor times the real binary as the supervisor of a program that does nothing.
func benchSupervisor(ctx context.Context, dir string) ([]row, error) {
	nothing, err := exec.LookPath("true")
	if err != nil {
		return nil, err
	}
	took, err := medians(51, timed(func() error { return exec.CommandContext(ctx, nothing).Run() }), timed(func() error {
		process := &exec.Cmd{Path: rig.Binary(), Args: []string{supervisor.Name}, Env: []string{"GOMAXPROCS=1"}, ExtraFiles: []*os.File{nil, nil}}
		reports, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer reports.Close()
		process.ExtraFiles[0] = reports
		control, err := process.StdinPipe()
		if err != nil {
			return err
		}
		if _, err := control.Write(supervisor.Launch{Dir: dir, Path: nothing, Args: []string{nothing}}.Encode()); err != nil {
			return err
		}
		return process.Run()
	}))
	if err != nil {
		return nil, err
	}
	return []row{added("A confined command under the supervisor", took[1], "the command alone", took[0], 10)}, nil
}
