package builtin

import (
	"cmp"
	"context"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/pkg/engine"
)

// maxRecoveries bounds the compactions after which one request is tried again.
const maxRecoveries = 4

// loop is one Turn. A queued Turn is its follow-up message.
type loop struct {
	turn    engine.Turn
	history *history
	model   model
	tools   []tools.Tool
	hooks
}

type hooks struct {
	// onContext may change what the model will read. overflowed says that the provider has refused
	// the context as too long; changed then asks for another try.
	onContext func(ctx context.Context, overflowed bool) (changed bool, err error)
	// beforeTool may keep a call from running, by a refusal that becomes its result.
	beforeTool func(ctx context.Context, call *llm.Call) (refusal string, err error)
	// afterTool may change a result.
	afterTool func(tool tools.Tool, result string) string
}

func converse(ctx context.Context, turn engine.Turn, sink engine.Sink, kit *tools.Kit) (err error) {
	defer survive(&err)
	history, err := recall(ctx, turn.Node)
	if err != nil {
		return err
	}
	ofNode, err := turn.Node.Tools(ctx)
	if err != nil { // The next Turn may only say to go on.
		history.add(llm.Message{Role: llm.User, Text: turn.Prompt})
		return cmp.Or(err, history.commit())
	}
	all := offered(turn, kit.Tools, ofNode.Tools)
	turn.Ask = asking(all)
	l := &loop{turn: turn, history: history, model: model{turn, sink, history}, tools: all}
	l.hooks = hooks{onContext: compactor{l.model}.fit, beforeTool: approval(turn), afterTool: tools.Tool.Fit}

	history.setUp(setupOf(turn, l.tools, ofNode.Instructions))
	history.add(llm.Message{Role: llm.User, Text: turn.Prompt})
	return cmp.Or(l.run(ctx), history.commit())
}

func (l *loop) run(ctx context.Context) error {
	for {
		reply, err := l.ask(ctx)
		if err != nil {
			return err
		}
		calls := reply.Calls()
		if reply.CutOff {
			err = l.refuse(calls, "This call was not run: the answer reached its limit of tokens, so its arguments may be incomplete. Make it again, in smaller pieces.")
		} else {
			err = l.execute(ctx, calls)
		}
		if err != nil {
			return err
		}

		steering, err := l.turn.Node.Steering()
		for _, text := range steering {
			l.history.add(llm.Message{Role: llm.User, Text: text})
		}
		switch {
		case err != nil:
			return err
		case len(calls)+len(steering) > 0:
		case reply.CutOff:
			return engine.CutOff(l.turn.Model)
		default:
			_, _ = l.onContext(ctx, false) // This spares the next Turn the wait. The answer stands, whatever comes of it.
			return nil
		}
	}
}

// ask gets the model's next message, with a context that fits.
func (l *loop) ask(ctx context.Context) (reply llm.Reply, err error) {
	if _, err := l.onContext(ctx, false); err != nil {
		return reply, err
	}
	for tries := 1; ; tries++ {
		reply, err = l.model.answer(ctx)
		if !isOverflow(err) {
			return reply, err
		}
		overflow := err
		var changed bool
		if tries <= maxRecoveries {
			if changed, err = l.onContext(ctx, true); err != nil {
				return reply, err
			}
		}
		if !changed {
			l.history.withdrawInput()
			return reply, overflow
		}
	}
}
