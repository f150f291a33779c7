package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/mcpclient"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// maxVerifyBytes leaves the recorder nothing to cut, so the end of the output is whole.
	maxVerifyBytes = maxToolResultBytes
	// maxBytesPerToken is more than prose or code comes to. Some servers would cut a longer prompt in silence.
	maxBytesPerToken = 5
)

// Execute runs a Turn that has started, and returns when the Turn has an outcome.
func (r *Run) Execute() {
	clock := r.services.Clock
	r.services.Logger.Info("Turn started", "turn", r.Key.String(), "session", r.SessionKey.Name, "model", r.input.Model.ID)
	metrics.QueueWait.Observe(clock.Since(r.Created).Seconds())

	timedOut := problem.New(reason.TimedOut,
		"The Turn ran for longer than its timeout (%s). Send another Turn to go on, with a higher spec.timeout.", r.Timeout)
	timer := clock.AfterFunc(r.Timeout, func() { r.Stop(timedOut) })
	defer timer.Stop()

	result := outcome.Of(r.workOnWatchedDisk())
	if rateLimit := r.Snapshot().RateLimit; rateLimit != "" && result.Reason == reason.TimedOut {
		result.Message += fmt.Sprintf(" It was waiting with %s: %s", reason.RateLimited, rateLimit)
	}
	const noExtraWait = 0 // The engine has already given the processes their time to end.
	r.finish(result, noExtraWait)

	record := r.Snapshot()
	metrics.Duration.Observe(record.FinishedAt.Sub(record.StartedAt).Seconds())
}

// workOnWatchedDisk fails if the Turn has filled the disk, even if the agent has gone on to give an answer.
func (r *Run) workOnWatchedDisk() error {
	endWatch := r.services.Disk.Watch(r.SessionID(), r.Stop)
	err := r.work(r.ctx)
	endWatch()
	r.input.TrimLongOutputs()
	if cause := context.Cause(r.ctx); problem.Is(cause, reason.DiskFull) {
		return cause
	}
	return err
}

// work has the agent answer, and verifies the result.
func (r *Run) work(ctx context.Context) error {
	err := r.runEngine(ctx)
	r.inbox.setOpen(false)
	if err != nil {
		return err
	}
	if strings.TrimSpace(r.recorder.answer()) == "" {
		return problem.New(reason.EmptyAnswer, "The agent has ended with no answer. Send another Turn, or choose another model.")
	}
	if r.Verify == "" {
		return nil
	}
	return r.verify(ctx)
}

// runEngine runs the engine, with its model at the relay, its MCP servers and its subagents.
func (r *Run) runEngine(ctx context.Context) error {
	input := r.input
	if size := int64(len(input.Prompt)); size > maxBytesPerToken*input.Model.ContextWindow {
		return engine.Overflow(input.Model, fmt.Sprintf("it has %d KiB", size>>10))
	}

	servers := mcpclient.Connect(input)
	defer func() { r.needsSweep = !servers.Close(ctx) }()
	subagents := newSubagentTool(ctx, r)
	defer subagents.close()
	node := &engineNode{run: r, servers: servers, subagents: subagents}

	route, err := r.services.Relay.Open(ctx, relay.Options{
		Token:       input.Model.APIKey,
		Model:       r.Plan.Turn.Model,
		Secrets:     r.recorder.secrets,
		Tools:       node,
		Admit:       r.recorder.admitRequest,
		RateLimited: r.showRateLimit,
		Notice:      r.notice,
	})
	if err != nil {
		return err
	}
	defer route.Close()
	node.route = route
	r.recorder.takeUnreportedUsage = route.TakeUnreportedUsage

	input.Node = node
	err = r.engine.Run(ctx, input, r.recorder)
	return cmp.Or(err, r.recorder.recordMissedUsage(route.AnsweredUsage()))
}

func (r *Run) showRateLimit(message string) {
	if r.recorder.setRateLimit(message) {
		r.Publish()
	}
}

// notice ignores a failure to store the text, because the engine's next event meets the same failure and ends the Turn.
func (r *Run) notice(text string) { _ = r.recorder.record(events.NewText(events.Notice, text)) }

func (r *Run) verify(ctx context.Context) error {
	output := redact.NewTail(maxVerifyBytes, r.Plan.WorkspaceConfig.Secrets...)
	startedAt := time.Now().UTC()
	failure := r.workspace.RunScript(ctx, r.layout, r.Verify, r.services.CleanupTimeout, output)
	if _, exited := errors.AsType[*sandbox.ExitError](failure); failure != nil && !exited {
		r.needsSweep = true
	}

	event := events.NewText(events.Verification, output.String())
	event.IsError = new(failure != nil)
	event.StartedAt = startedAt
	if failure != nil && ctx.Err() != nil {
		event.StoppedBy = stopReason(ctx)
	} else {
		event.EndedAt = event.ProcessedAt
	}
	event.Truncated = output.Cut()
	event.Input, _ = json.Marshal(map[string]string{"command": r.Verify}) // Strings always encode.
	if err := r.recorder.record(event); err != nil {
		return err
	}
	switch {
	case failure == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return problem.New(reason.VerificationFailed,
		"spec.verify failed after the agent's answer (%v). Its output is in: piloop logs turn/%s", failure, r.Key.Name)
}
