package turn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// maxTaskBytes is how much of a child's prompt the parent's log repeats.
const maxTaskBytes = 200

// ChildAPI creates a Turn's children as resources. They then reach the node like any other work.
type ChildAPI interface {
	// Create creates the child's Session and Turn, which share the key. It retries through an outage.
	Create(ctx context.Context, key types.NamespacedName, task subagent.Task) error
	// AwaitFailure returns a problem once the child's Turn has ended, is gone, or waits for something that only a user can give.
	AwaitFailure(ctx context.Context, key types.NamespacedName) error
}

// childKey is the same for the same task of the same call, so a repeated creation makes no second child.
func (r *Run) childKey(toolUseID string, task subagent.Task) types.NamespacedName {
	const maxPrefix = 40
	parent := r.SessionKey.Name
	prefix := strings.TrimRight(parent[:min(len(parent), maxPrefix)], ".-")
	digest := sha256.Sum256([]byte(toolUseID))
	return types.NamespacedName{Namespace: r.Key.Namespace, Name: fmt.Sprintf("%s-sub-%x-%d", prefix, digest[:5], task.Index+1)}
}

// runChild returns when the child has ended, or is certain not to start.
func (r *Run) runChild(ctx context.Context, toolUseID string, task subagent.Task) subagent.Result {
	key := r.childKey(toolUseID, task)
	result := subagent.Result{Session: key.Name}
	if err := r.checkMayDelegate(ctx); err != nil {
		result.Outcome = outcome.Of(err)
		return result
	}

	child := &Child{ParentSessionID: r.SessionID(), Files: task.Files, WorkspaceConfig: r.Plan.WorkspaceConfig, parent: r}
	var stopChild context.CancelCauseFunc
	child.Context, stopChild = context.WithCancelCause(context.Background())
	r.services.Registry.addChild(key, child)

	summary := events.Subagent{Session: key.Name, Agent: task.Role.Name, ToolUseID: toolUseID}
	summary.Task = clip.Head(r.recorder.secrets.String(task.Prompt), maxTaskBytes)
	err := r.Children.Create(ctx, key, task)
	if err == nil {
		err = r.recorder.record(events.NewSubagentStarted(summary))
	}
	task.Started()
	announced := err == nil
	if announced {
		err = r.awaitChild(ctx, key, child)
	}
	result.Outcome = outcome.Of(err)

	stopChild(err)
	var spent events.Totals
	if run := r.stopWaitingFor(key, child); run != nil {
		record := run.Snapshot()
		spent = record.Totals
		result.Answer = run.recorder.answer()
		result.Outcome = outcome.Outcome{Reason: record.Reason, Message: record.Message}
		if task.Files == v1alpha1.FilesCopy {
			summary.Patches = r.importPatches(run, &result)
		}
	}
	if announced {
		err := r.recorder.record(events.NewSubagentFinished(summary, result.Outcome.Reason, spent))
		if err != nil && result.Outcome.Succeeded() {
			result.Outcome = outcome.Of(err)
		}
	}
	return result
}

func (r *Run) checkMayDelegate(ctx context.Context) error {
	if ctx.Err() != nil {
		return parentEnded(ctx)
	}
	return r.recorder.checkBudgetForChild()
}

// parentEnded is the problem of a child whose parent's context has ended.
func parentEnded(ctx context.Context) error {
	if cause := context.Cause(ctx); problem.Is(cause, reason.Interrupted) {
		return cause
	}
	return problem.New(reason.Cancelled, "The Turn that had delegated this one has ended. Send its Session another Turn to go on.")
}

// awaitChild returns nil once the child has run. Otherwise it says why the parent stops waiting.
func (r *Run) awaitChild(ctx context.Context, key types.NamespacedName, child *Child) error {
	waiting, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(r.Children.AwaitFailure(waiting, key)) }()

	err := r.services.Changes.Until(waiting, func() bool {
		run := r.services.Registry.runOf(child)
		return run != nil && run.Snapshot().Finished()
	})
	if err != nil && ctx.Err() != nil {
		return parentEnded(ctx)
	}
	return err
}

// stopWaitingFor returns the Run of a child that has been told to stop, once it has an outcome. It returns nil if the child never
// started, and from now on never will.
func (r *Run) stopWaitingFor(key types.NamespacedName, child *Child) *Run {
	registry := r.services.Registry
	registry.removeChild(key)
	defer r.services.Changes.Publish(change.Change{Turn: key, Session: key})
	run := registry.runOf(child)
	if run == nil {
		return nil
	}
	_ = r.services.Changes.Until(context.Background(), func() bool { // The context never ends.
		return run.Snapshot().Finished() || registry.Get(run.UID) != run // Its start may yet fail.
	})
	if !run.Snapshot().Finished() {
		return nil
	}
	return run
}

// checkChildrenGone returns a problem while a child of the Turn has processes, which may still use the Turn's files.
func (r *Run) checkChildrenGone() error {
	children := r.recorder.children()
	for _, other := range r.services.Registry.All() {
		if _, isChild := children[other.Key.Name]; !isChild || other.Key.Namespace != r.Key.Namespace {
			continue
		}
		if record := other.Snapshot(); !record.Finished() || record.Leftover != "" {
			return engine.Leftover("the processes of the subagent in session/" + other.Key.Name)
		}
	}
	return nil
}

// closeOpenChildren records the end and the usage of the children that were at work when an earlier node agent died.
func (r *Run) closeOpenChildren() error {
	for name, summary := range r.recorder.children() {
		if summary.Code != "" {
			continue
		}
		record, err := r.services.Log.ChildTurn(context.Background(), r.Key.Namespace, name)
		if err != nil {
			return err
		}
		code, spent := reason.Cancelled, events.Totals{}
		if record != nil {
			spent = record.Totals
			if record.Finished() {
				code = record.Reason
			}
		}
		if err := r.recorder.record(events.NewSubagentFinished(summary, code, spent)); err != nil {
			return err
		}
	}
	return nil
}
