package runner

import (
	"context"
	"errors"
	"time"

	"github.com/piloop/piloop/internal/node/mcpclient"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// node is the engine.Node of one run.
type node struct {
	runner   *Runner
	run      *run
	children *delegation
	servers  *mcpclient.Client
	route    *relay.Route
}

func (n *node) Explain(errorText string) *engine.RequestFailure { return n.route.Explain(errorText) }

func (n *node) showRateLimit(why string) {
	if n.run.recorder.setRateLimit(why) {
		n.runner.notify(Change{Turn: n.run.Key})
	}
}

// notice leaves a failure to store it to the engine's next event, which meets the same.
func (n *node) notice(text string) { _ = n.run.recorder.note(events.NewText(events.Notice, text)) }

func (n *node) AppendHistory(entries []events.HistoryEntry, batch ...events.Event) (err error) {
	sealed := make([]events.HistoryEntry, len(entries))
	for i, entry := range entries {
		if entry.Body, err = n.run.recorder.secrets.Seal(entry.Body); err != nil {
			return err
		}
		sealed[i] = entry
	}
	return n.run.recorder.remember(sealed, batch)
}

func (n *node) History(ctx context.Context) ([]events.HistoryEntry, error) {
	entries, err := n.runner.Log.History(ctx, n.run.Turn.Session)
	for i := range entries {
		if unsealed, err := n.run.recorder.secrets.Unseal(entries[i].Body); err == nil { // Else the engine tells of the damage.
			entries[i].Body = unsealed
		}
	}
	return entries, err
}

// Ask gives up the Turn's slot meanwhile, since the user may be asleep.
func (n *node) Ask(ctx context.Context, useID string) (engine.Decision, error) {
	show := func(useID string) {
		n.run.recorder.ask(useID)
		n.runner.notify(n.run.change())
	}
	defer n.runner.lendSlot(n.run)(ctx)
	show(useID)
	defer show("")
	decision, err := n.run.inbox.decision(ctx, useID)
	if err != nil {
		return decision, err
	}
	return decision, n.run.recorder.note(events.NewToolConfirmation(useID, decision.Allowed, decision.Message))
}

// Steering claims each message's Turn as it stores the message, so that none is delivered twice.
func (n *node) Steering() (prompts []string, err error) {
	err = n.run.inbox.deliver(func(message Steering) error {
		host := n.run.recorder.snapshot()
		said := []events.Event{events.NewText(events.UserMessage, message.Prompt)}
		said[0].SteeredBy = message.Key.Name
		if err := n.run.recorder.clean(said); err != nil {
			return err
		}
		switch err := n.runner.Log.Claim(&events.Turn{
			UID: string(message.UID), Name: message.Key.Name, Steered: host.Name, StartedAt: time.Now(),
			Session: host.Session, Namespace: host.Namespace, SessionName: host.SessionName, Engine: host.Engine, Model: host.Model,
		}, said...); {
		case err == nil:
			prompts = append(prompts, message.Prompt)
			n.runner.notify(Change{Turn: message.Key})
		case !errors.Is(err, events.ErrClaimed): // It was offered again while it was being delivered.
			return err
		}
		return nil
	})
	return prompts, err
}
