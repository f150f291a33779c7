package node

import (
	"context"

	"github.com/piloop/piloop/internal/node/turn"
)

// Recover takes over from the last node agent. It notes what the log has lost, and then finishes, in the background, the Turns that
// were left unsettled. It must succeed once before any other command, because those would reuse the seq of a lost event.
func (n *Node) Recover(ctx context.Context, sessions []Shown) error {
	err := n.recover(ctx, sessions)
	if n.logIsDamaged() { // Nothing is written to such a log, but its Sessions can be shown and deleted.
		return nil
	}
	return err
}

func (n *Node) recover(ctx context.Context, sessions []Shown) error {
	for _, shown := range sessions {
		if err := n.checkForLoss(ctx, shown); err != nil {
			return err
		}
	}
	runs, err := n.unsettledRuns(ctx) // All of them first, so that each parent finds its children.
	if err != nil {
		return err
	}
	for _, run := range runs {
		sessionCtx, err := n.sessions.BeginTurn(run.SessionID(), run, true)
		if err != nil {
			return err
		}
		go func() {
			run.Interrupt(sessionCtx)
			n.cleanUp(run)
			n.endTurn(run)
		}()
	}
	return nil
}

func (n *Node) unsettledRuns(ctx context.Context) (runs []*turn.Run, err error) {
	records, err := n.services.Log.TurnsToRecover(ctx)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		engine, err := n.Engine(record.Engine)
		if err != nil {
			return nil, err
		}
		run, err := turn.Recover(ctx, n.services, record, engine)
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}
