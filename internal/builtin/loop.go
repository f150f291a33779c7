package builtin

import (
	"context"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// maxCompactions bounds how often one request is tried again after the provider has refused it as too long.
const maxCompactions = 4

// loop runs one Turn: it asks the model and runs the model's calls, until the model makes no more.
type loop struct {
	turn    engine.Turn
	sink    engine.Sink
	history *history
	tools   []tools.Tool
}

func runTurn(ctx context.Context, turn engine.Turn, sink engine.Sink, own []tools.Tool) (err error) {
	defer recoverPanic(&err)
	history, err := loadHistory(ctx, turn.Node)
	if err != nil {
		return err
	}
	l := &loop{turn: turn, sink: sink, history: history}
	runErr := l.run(ctx, own)
	commitErr := history.commit()
	if runErr != nil {
		return runErr
	}
	return commitErr
}

func (l *loop) run(ctx context.Context, own []tools.Tool) error {
	prompt := llm.Message{Role: llm.User, Text: l.turn.Prompt}
	nodeTools, err := l.turn.Node.Tools(ctx)
	if err != nil {
		l.history.add(prompt) // The next Turn's prompt may only say to go on.
		return err
	}
	l.tools = offeredTools(l.turn, own, nodeTools.Tools)
	l.history.updateSetup(newSetup(l.turn, l.tools, nodeTools.Instructions))
	l.history.add(prompt)

	for {
		done, err := l.step(ctx)
		if err != nil {
			return err
		}
		if done {
			_ = l.compactIfFull(ctx) // This saves the next Turn the wait. The answer stands even if it fails.
			return nil
		}
	}
}

// step gets one reply and runs its calls. It reports whether the reply was the final answer.
func (l *loop) step(ctx context.Context) (bool, error) {
	reply, err := l.nextReply(ctx)
	if err != nil {
		return false, err
	}
	calls := reply.Calls()
	if reply.CutOff {
		err = l.refuseCalls(calls, "This call was not run: the answer reached its limit of tokens, so its arguments may be incomplete. "+
			"Make it again, in smaller pieces.")
	} else {
		err = l.runCalls(ctx, calls)
	}
	if err != nil {
		return false, err
	}

	steering, err := l.turn.Node.Steering()
	for _, text := range steering { // These have been stored as events, even if a later message has failed.
		l.history.add(llm.Message{Role: llm.User, Text: text})
	}
	switch {
	case err != nil:
		return false, err
	case len(calls) > 0 || len(steering) > 0:
		return false, nil
	case reply.CutOff:
		return false, engine.CutOff(l.turn.Model)
	}
	return true, nil
}

// nextReply gets the model's next message, and compacts the history as far as that takes.
func (l *loop) nextReply(ctx context.Context) (llm.Reply, error) {
	if err := l.compactIfFull(ctx); err != nil {
		return llm.Reply{}, err
	}
	for compactions := 0; ; compactions++ {
		reply, requestErr := l.requestReply(ctx)
		if !problem.Is(requestErr, reason.ContextOverflow) {
			return reply, requestErr
		}
		if compactions < maxCompactions {
			shortened, err := l.compactAfterOverflow(ctx)
			if err != nil {
				return llm.Reply{}, err
			}
			if shortened {
				continue
			}
		}
		l.history.withdrawInput()
		return llm.Reply{}, requestErr
	}
}
