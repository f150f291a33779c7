package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const (
	soakUsers = 2
	// soakRest outlasts the timeouts of idle connections, and the longest gap between two collections.
	soakRest = 150 * time.Second
)

var soakEngines = []string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin}

// holdings are what a leak would add to.
var holdings = []struct {
	name, metric, unit string
	scale, tolerance   float64
}{
	{"Goroutines", "go_goroutines", "more", 1, 5},
	{"Descriptors", "process_open_fds", "more", 1, 5},
	{"Live heap", "go_gc_heap_live_bytes", "MB more", 1 << 20, 15},
}

// benchSoak compares the server at rest after a quarter of the load, which fills its bounded caches,
// and after all of it.
func benchSoak(ctx context.Context, dir string) (rows []row, err error) {
	duration, err := time.ParseDuration(os.Getenv("SOAK"))
	if err != nil {
		return nil, fmt.Errorf("use make soak: %w", err)
	}
	model := scripted.Start()
	defer model.Close()
	err = withServerOf(model, dir, nil, func(server *rig.Server) error {
		var rounds [soakUsers]int
		var atRest [2][]byte
		for i, span := range []time.Duration{duration / 4, duration * 3 / 4} {
			var users errgroup.Group
			for user := range soakUsers {
				users.Go(func() (err error) {
					for end := time.Now().Add(span); time.Now().Before(end) && err == nil; rounds[user]++ {
						err = soakRound(ctx, server, model, fmt.Sprint("u", user, "-", rounds[user]), soakEngines[rounds[user]%len(soakEngines)])
					}
					return err
				})
			}
			err := users.Wait()
			if err == nil {
				time.Sleep(soakRest)
				atRest[i], err = server.Kubectl("get", "--raw", "/metrics").Output()
			}
			if err != nil {
				return err
			}
		}

		rows = append(rows, absolute("Sessions that came and went in "+duration.String(), 2*float64(rounds[0]+rounds[1]), 0, ""))
		for _, each := range holdings {
			early, earlyErr := numberIn(atRest[0], each.metric)
			late, lateErr := numberIn(atRest[1], each.metric)
			if err := errors.Join(earlyErr, lateErr); err != nil {
				return err
			}
			r := absolute(each.name+" after that", (late-early)/each.scale, each.tolerance, each.unit)
			r.piloop, r.against, r.baseline = fmt.Sprint(math.Round(late/each.scale)), "after a quarter of it", fmt.Sprint(math.Round(early/each.scale))
			rows = append(rows, r)
		}
		left, err := proctable.Family(func(p proctable.Process) bool { return p.Parent == server.Process.Pid })
		if len(left) > 0 {
			return fmt.Errorf("processes are left: %v", left)
		}
		return err
	})
	return rows, err
}

// soakRound is a Session's life: a Turn that leaves a process behind, a cancel, a diff, a fork and deletion.
func soakRound(ctx context.Context, server *rig.Server, model *scripted.Model, name, engine string) error {
	session, fork := rig.NewSession(name), rig.NewSession(name+"-fork")
	fork.Spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(name)}
	work := model.On("Work in "+name, scripted.Bash("date >file; setsid sleep 600 >/dev/null 2>&1 &"), scripted.Say("Done."))
	endless := rig.NewTurn(session, model.On("Wait.", scripted.Bash("sleep 600")))
	for _, step := range []func() error{
		func() error { // Another user may change it again, which only mixes the engines further.
			return piped(server.Kubectl("patch", "settings", v1alpha1.SettingsName, "--type=merge", "-p", `{"spec":{"loopEngine":{"provider":"`+engine+`"}}}`))
		},
		func() error { return piped(server.Command("run", "--session", name, work)) },
		func() error { return server.Create(ctx, endless) },
		func() error {
			return server.Patch(ctx, endless, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`)))
		},
		func() error { return piped(server.Command("diff", "session/"+name)) },
		func() error { return errors.Join(server.OpenSession(ctx, fork), runTurn(ctx, server, fork)) },
		func() error {
			return errors.Join(server.Delete(ctx, session), server.Delete(ctx, fork), awaitDeletion(ctx, server, fork))
		},
	} {
		time.Sleep(settle)
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
