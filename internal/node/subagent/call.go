package subagent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/text/previous"
)

// MaxAnswerBytes bounds what the parent gets of one child.
const MaxAnswerBytes = 16 << 10

var promptTooLong = outcome.Outcome{
	Reason:  reason.InvalidConfiguration,
	Message: fmt.Sprintf("Its text is over %d KiB. Pass the material in a file.", v1alpha1.MaxPromptBytes>>10),
}

// Call is a valid use of the tool.
type Call struct {
	tasks    []Task
	parallel bool
}

type request struct{ Agent, Task string }

// Parse returns an error that tells the model what to correct.
func Parse(input json.RawMessage, roles []Role) (Call, error) {
	var given struct {
		request
		Tasks, Chain []request
	}
	if err := json.Unmarshal(input, &given); err != nil {
		return Call{}, fmt.Errorf("the arguments do not fit the schema: %w", err)
	}
	modes := [][]request{given.Tasks, given.Chain}
	if given.request != (request{}) {
		modes = append(modes, []request{given.request})
	}
	modes = slices.DeleteFunc(modes, func(mode []request) bool { return len(mode) == 0 })
	switch {
	case len(modes) != 1:
		return Call{}, errors.New("give exactly one of: agent and task; tasks; chain")
	case len(modes[0]) > MaxTasks:
		return Call{}, fmt.Errorf("there are %d tasks, and a call takes at most %d", len(modes[0]), MaxTasks)
	}

	call := Call{parallel: len(given.Tasks) > 0}
	for i, each := range modes[0] {
		task, err := each.resolve(roles, call.parallel)
		if len(given.Chain) > 0 && err == nil {
			err = checkStep(task.Prompt, i == 0)
		}
		if err != nil {
			return Call{}, fmt.Errorf("task %d: %w", i+1, err)
		}
		task.Index = i
		task.chained = len(given.Chain) > 0
		call.tasks = append(call.tasks, task)
	}
	return call, nil
}

// checkStep checks the placeholders in a task of a chain.
func checkStep(prompt string, first bool) error {
	withNothing, err := previous.Expand(prompt, nil)
	if err != nil {
		return err
	}
	withAnswer, _ := previous.Expand(prompt, []previous.Output{{Text: "?"}}) // It fails only where the first call does.
	if usesPrevious := withAnswer != withNothing; first && usesPrevious {
		return errors.New("nothing comes before it, for {previous} to become; for the text itself, write {{previous}}")
	}
	return nil
}

func (r request) resolve(roles []Role, parallel bool) (Task, error) {
	i := slices.IndexFunc(roles, func(role Role) bool { return role.Name == r.Agent })
	switch {
	case i < 0:
		var names []string
		for _, role := range roles {
			names = append(names, role.Name)
		}
		return Task{}, fmt.Errorf("there is no agent %q; choose from: %s", r.Agent, strings.Join(names, ", "))
	case strings.TrimSpace(r.Task) == "":
		return Task{}, errors.New("its text is blank")
	case !roles[i].Writes:
		return Task{Role: roles[i], Prompt: r.Task, Files: v1alpha1.FilesRead}, nil
	case parallel:
		return Task{Role: roles[i], Prompt: r.Task, Files: v1alpha1.FilesCopy}, nil
	}
	return Task{Role: roles[i], Prompt: r.Task, Files: v1alpha1.FilesWrite}, nil
}

// Run has each task done, and returns the tool's result.
func (c Call) Run(ctx context.Context, do func(context.Context, Task) Result) (text string, failed bool) {
	if c.parallel {
		return c.runParallel(ctx, do)
	}
	return c.runChain(ctx, do)
}

// runParallel lets the other tasks go on when one fails.
func (c Call) runParallel(ctx context.Context, do func(context.Context, Task) Result) (string, bool) {
	results := make([]Result, len(c.tasks))
	var pool errgroup.Group
	pool.SetLimit(MaxParallel)
	for i, task := range c.tasks {
		started := make(chan struct{})
		task.started = sync.OnceFunc(func() { close(started) })
		pool.Go(func() error {
			defer task.Started()
			results[i] = do(ctx, task)
			return nil
		})
		<-started
	}
	_ = pool.Wait() // A failure is a result.

	var sections []string
	for i, result := range results {
		sections = append(sections, fmt.Sprintf("## Task %d: %s\n\n%s", i+1, c.tasks[i].Role.Name, result.report()))
	}
	return strings.Join(sections, "\n\n"), slices.ContainsFunc(results, func(r Result) bool { return !r.Outcome.Succeeded() })
}

// runChain stops at the first failure. A single task is a chain of one, whose text stays as it is.
func (c Call) runChain(ctx context.Context, do func(context.Context, Task) Result) (string, bool) {
	var last Result
	for i, task := range c.tasks {
		if task.chained {
			task.Prompt, _ = previous.Expand(task.Prompt, []previous.Output{{Text: last.Answer}}) // Parse has tried it.
		}
		if len(task.Prompt) > v1alpha1.MaxPromptBytes {
			last = Result{Outcome: promptTooLong}
		} else {
			last = do(ctx, task)
		}
		if !last.Outcome.Succeeded() && len(c.tasks) > 1 {
			return fmt.Sprintf("Task %d of %d (%s) ended the chain. What the tasks have changed so far stays.\n\n%s",
				i+1, len(c.tasks), task.Role.Name, last.report()), true
		}
	}
	return last.report(), !last.Outcome.Succeeded()
}

func (r Result) report() string {
	answer := clip.Head(r.Answer, MaxAnswerBytes)
	if len(answer) < len(r.Answer) {
		answer += fmt.Sprintf("\n[cut: the answer has %d bytes more, in the log of session/%s]", len(r.Answer)-len(answer), r.Session)
	}
	if !r.Outcome.Succeeded() {
		message := clip.Middle(r.Outcome.Message, MaxAnswerBytes/4)
		answer = strings.TrimSpace(fmt.Sprintf("Failed with %s: %s\n\n%s", r.Outcome.Reason, message, answer))
	} else if answer == "" {
		answer = "(no answer)"
	}
	return strings.Join(append([]string{answer}, r.Notes...), "\n\n")
}
