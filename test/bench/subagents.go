package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// benchSubagents times the parent's whole Turn, with children that can write and so each get a copy.
func benchSubagents(ctx context.Context, dir string) (rows []row, err error) {
	const tasks = 6
	err = withServer(dir, func(server *rig.Server, model *scripted.Model) error {
		hand, err := byHand(ctx, filepath.Join(dir, "by-hand"), model)
		session, lead, worker := rig.NewSession("team"), &v1alpha1.Agent{}, &v1alpha1.Agent{}
		lead.Namespace, lead.Name, worker.Namespace, worker.Name = session.Namespace, "lead", session.Namespace, "worker"
		session.Spec.AgentName, lead.Spec.Subagents = "lead", []v1alpha1.ObjectName{"worker"}
		if err := errors.Join(err, server.Create(ctx, lead), server.Create(ctx, worker), server.OpenSession(ctx, session)); err != nil {
			return err
		}
		slow := model.On("Hello.", scripted.Reply{Chunks: []string{"ok"}, Before: func(int) { time.Sleep(2 * time.Second) }})
		call := scripted.Use(subagent.Name, map[string]any{"tasks": slices.Repeat([]any{map[string]string{"agent": "worker", "task": slow}}, tasks)})
		took, err := medians(5, after(settle, func() error {
			turn := rig.NewTurn(session, model.On("Delegate.", call, scripted.Say("Done.")))
			err := errors.Join(server.Create(ctx, turn), awaitSuccess(ctx, server, turn))
			if err == nil && turn.Status.Usage.Requests != tasks+2 {
				return fmt.Errorf("the team made %d requests", turn.Status.Usage.Requests)
			}
			return err
		}), after(2*settle, func() error { return hand.runMany(ctx, tasks, 1, subagent.MaxParallel) }))
		if err == nil {
			rows = []row{ratio("Six 2-second subagents on four slots", took[0], "the same commands under xargs -P", took[1], 1.15)}
		}
		return err
	})
	return rows, err
}
