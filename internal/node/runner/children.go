package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// refusalPoll is how soon a parent learns that its child will not start.
const refusalPoll = 200 * time.Millisecond

// ErrUnwanted is the outcome of a Turn in a child Session that no parent waits for.
var ErrUnwanted = engine.Errorf(reason.Cancelled, "A subagent's Session runs one Turn, while its parent waits for that, and the parent does not. Send a Turn to the parent instead.")

// Child is a Session and its one Turn, which share a name.
type Child struct {
	subagent.Task
	Key    types.NamespacedName
	Parent Job
}

// Nursery makes children as resources, which then reach the Runner like any other work.
type Nursery interface {
	// Create does nothing for a child that exists. It outlasts an outage.
	Create(ctx context.Context, child Child) *engine.Error
	// Refusal returns nil for as long as the child may start.
	Refusal(ctx context.Context, child types.NamespacedName) *engine.Error
}

// awaited is a child that its parent waits for. Only such a one starts, so none outlives the wait.
type awaited struct {
	Child
	parent *run
	// run is set, under the Runner's mutex, from when the child is admitted.
	run *run
	// ended is closed when that run has its outcome.
	ended chan struct{}
}

func childKey(parent *run, useID string, index int) types.NamespacedName {
	const maxStem = 40
	stem := strings.TrimRight(parent.SessionKey.Name[:min(len(parent.SessionKey.Name), maxStem)], ".-")
	digest := sha256.Sum256([]byte(useID))
	return types.NamespacedName{Namespace: parent.Key.Namespace, Name: fmt.Sprintf("%s-sub-%x-%d", stem, digest[:5], index+1)}
}

// Awaits reports whether a parent waits for the child with this name.
func (r *Runner) Awaits(child types.NamespacedName) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.children[child] != nil
}

// unite gives a child's run to the parent that waits for it. The caller holds the mutex.
func (r *Runner) unite(child *run) *engine.Error {
	c := r.children[child.Key]
	if c == nil || child.Key != child.SessionKey || c.run != nil && c.run.recorder.snapshot().Finished() {
		return ErrUnwanted
	}
	c.run, child.ended, child.recorder.meter.parent = child, c.ended, c.parent.recorder
	c.parent.recorder.watch(c.Key.Name, child.recorder)
	spent := child.recorder.spent
	child.recorder.spent = func() {
		spent()
		c.parent.recorder.spent()
	}
	return nil
}

// runChild returns when the child has ended or is certain not to start.
func (r *Runner) runChild(ctx context.Context, parent *run, useID string, task subagent.Task) subagent.Result {
	c := &awaited{Child: Child{task, childKey(parent, useID, task.Index), parent.Job}, parent: parent, ended: make(chan struct{})}
	result := subagent.Result{Session: c.Key.Name}
	if result.Failure = problemOf(parent.recorder.overBudget()); ctx.Err() != nil {
		result.Failure = orphaned(ctx)
	}
	if result.Failure != nil {
		return result
	}
	r.mu.Lock()
	r.children[c.Key] = c
	r.mu.Unlock()

	told := events.Subagent{Session: c.Key.Name, Agent: task.Role.Name, ToolUseID: useID}
	if result.Failure = parent.Nursery.Create(ctx, c.Child); result.Failure == nil {
		result.Failure = problemOf(parent.recorder.note(events.NewSubagentStarted(told)))
	}
	created := result.Failure == nil
	if task.Begun(); created {
		result.Failure = c.wait(ctx)
	}

	var spent events.Totals
	if child := r.disown(c, cmp.Or(result.Failure, ErrUnwanted)); child != nil {
		turn := child.recorder.snapshot()
		result.Answer, result.Failure, spent = child.recorder.answer(), nil, turn.Totals
		if turn.Reason != reason.Completed {
			result.Failure = &engine.Error{Reason: turn.Reason, Message: turn.Message}
		}
		if task.Files == v1alpha1.FilesCopy {
			told.Patches = handBack(ctx, child, parent, &result)
		}
	}
	if created {
		result.Failure = cmp.Or(result.Failure, problemOf(parent.recorder.note(events.NewSubagentFinished(told, cmp.Or(result.Failure, completed).Reason, spent))))
	}
	return result
}

// wait returns nil once the child has run.
func (c *awaited) wait(ctx context.Context) *engine.Error {
	for polls := time.Tick(refusalPoll); ; {
		select {
		case <-c.ended:
			return nil
		case <-ctx.Done():
			return orphaned(ctx)
		case <-polls:
			if refusal := c.parent.Nursery.Refusal(ctx, c.Key); refusal != nil {
				return refusal
			}
		}
	}
}

// orphaned is the outcome of a child whose parent has ended.
func orphaned(ctx context.Context) *engine.Error {
	cause, known := errors.AsType[*engine.Error](context.Cause(ctx))
	if known && cause.Reason == reason.Interrupted {
		return cause
	}
	return engine.Errorf(reason.Cancelled, "The Turn that had delegated this one has ended. Send its Session another Turn to go on.")
}

// disown keeps the child from starting, or else ends it, and returns its run once that has an outcome.
func (r *Runner) disown(c *awaited, outcome *engine.Error) *run {
	r.mu.Lock()
	delete(r.children, c.Key)
	child := c.run
	if p := r.underWay(func(p *preparation) bool { return p.Key == c.Key }); p != nil {
		p.stop()
	}
	r.mu.Unlock()
	defer r.notify(Change{Turn: c.Key, Session: c.Key})
	if child == nil {
		return nil
	}
	child.stop(outcome)
	persist(c.ended, func() bool { return r.runOf(child.Turn.Session) != child }) // Its claim may yet fail.
	if !child.recorder.snapshot().Finished() {
		return nil
	}
	return child
}

// handBack puts patches of the child's changes among the parent's files, and tells where. It does so for
// a parent that is ending too, whose next Turn need not have the work done again.
func handBack(ctx context.Context, child, parent *run, result *subagent.Result) (paths []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	var warnings, commands []string
	files, count := *child.workspace, 0
	files.Warn = func(text string) { warnings = append(warnings, "Note: "+text+".") }
	patches, err := files.ExportPatches(ctx, parent.workspace, child.Key.Name)
	for _, patch := range patches {
		paths, commands, count = append(paths, patch.Path), append(commands, patch.Command()), count+patch.Files
	}
	if count > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("Its changes to %d file(s) are not applied. To apply them, run in the working directory: %s", count, strings.Join(commands, " && ")))
	} else if err == nil {
		result.Notes = append(result.Notes, "It has left no change in the files.")
	}
	if err != nil {
		warnings = append(warnings, fmt.Sprintf("Note: not all of its changes could be made into a patch: %v.", err))
		result.Failure = cmp.Or(result.Failure, engine.Errorf(reason.StorageFailed, "Its changes could not be handed back."))
	}
	result.Notes = append(append(result.Notes, warnings...),
		"Its commits, what git ignores and a top-level AGENTS.md stay in the copy of session/"+child.Key.Name+", from which the user can fetch them.")
	return paths
}

// lingeringChild says which child of the run still has processes, and so may still use its files.
func (r *Runner) lingeringChild(parent *run) string {
	children := parent.recorder.children()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.runs {
		if _, own := children[other.Key.Name]; !own || other.Key.Namespace != parent.Key.Namespace {
			continue
		}
		if turn := other.recorder.snapshot(); !turn.Finished() || turn.Leftover != "" {
			return problem.Message(engine.Leftover("the processes of the subagent in session/" + other.Key.Name))
		}
	}
	return ""
}

// settleChildren counts the children that were at work when an earlier node agent died.
func (r *Runner) settleChildren(ctx context.Context, parent *run) error {
	for name, told := range parent.recorder.children() {
		if told.Code != "" {
			continue
		}
		child, err := r.Log.ChildTurn(ctx, parent.Key.Namespace, name)
		if child = cmp.Or(child, &events.Turn{}); err == nil {
			err = parent.recorder.note(events.NewSubagentFinished(told, cmp.Or(child.Reason, reason.Cancelled), child.Totals))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
