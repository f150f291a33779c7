package turn

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

var nodeDied = outcome.Outcome{Reason: reason.Interrupted, Message: "The node agent died while the Turn ran. Send another Turn to go on."}

// Recover returns the Run of a Turn that an earlier node agent has left unsettled. Interrupt takes the place of Start and Execute.
func Recover(ctx context.Context, services *Services, record events.TurnRecord, engine engine.Engine) (*Run, error) {
	run := &Run{
		Job: Job{
			Key:        types.NamespacedName{Namespace: record.Namespace, Name: record.Name},
			UID:        types.UID(record.UID),
			SessionKey: types.NamespacedName{Namespace: record.Namespace, Name: record.SessionName},
			Engine:     record.Engine,
		},
		services:      services,
		engine:        engine,
		needsSweep:    true,
		outcomeStored: record.Finished(),
	}
	run.Plan.Turn.Session = record.Session
	run.ctx, run.cancel = context.WithCancelCause(context.Background())
	run.recorder = newRecorder(run.ctx, services, record)
	// If this node cannot confine files, then the Turn has run only because Settings allowed that.
	config := workspace.Config{AllowUnconfined: true}
	run.workspace, run.layout, _ = services.Workspaces.Open(record.Session, config) // Without a layout, no changes are counted.

	if err := run.recorder.replay(ctx); err != nil {
		return nil, err
	}
	return run, services.Registry.add(run)
}

// Interrupt gives a recovered Turn its outcome, unless it has one.
func (r *Run) Interrupt(session context.Context) {
	r.sessionCtx = session
	if !r.outcomeStored {
		r.finish(nodeDied, r.services.CleanupTimeout)
	}
}
