// Package subagent is the tool by which an agent has others work for it: what the model is told, how a
// call becomes tasks, and how their results become one.
package subagent

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// Name is what the model calls the tool.
const Name = "subagent"

const (
	// MaxTasks bounds a parallel call and a chain.
	MaxTasks = 8
	// MaxParallel is how many tasks of a call run at once.
	MaxParallel = 4
)

// ErrNoParentWaits ends a Turn in a child's Session, unless the parent waits for that Turn.
var ErrNoParentWaits = problem.New(reason.Cancelled,
	"A subagent's Session runs one Turn, while its parent waits for that, and the parent does not. Send a Turn to the parent instead.")

// Role is an Agent that can be given tasks.
type Role struct {
	Name, Description string
	// Model is the entry of Settings that its children use.
	Model string
	// Writes says that it has a tool that can change files.
	Writes bool
}

// usage takes MaxTasks and MaxParallel.
const usage = "Have other agents do tasks, each with a fresh context. An agent sees the working directory, but nothing of this " +
	"conversation, so tell it all that it needs. You get only its final answer.\n" +
	"Give exactly one of:\n" +
	"- agent and task: one task, done in your working directory.\n" +
	"- tasks: up to %d tasks, %d at a time. An agent that can write works in a private copy, and its changes come back as patches " +
	"for you to apply. They are in .piloop/, even after a call that was cut short.\n" +
	"- chain: up to %[1]d tasks, one after the other, in your working directory. {previous} in a task becomes the answer of the " +
	"one before.\n" +
	"The agents:"

// Tool describes the roles to a model. Its schema requires nothing, so that Parse gets to explain a mistake.
func Tool(roles []Role) engine.NodeTool {
	var description strings.Builder
	fmt.Fprintf(&description, usage, MaxTasks, MaxParallel)
	for _, role := range roles {
		ability := "reads only"
		if role.Writes {
			ability = "can write"
		}
		fmt.Fprintf(&description, "\n- %s (%s): %s", role.Name, ability, strings.Join(strings.Fields(role.Description), " "))
	}

	const task = `"agent":{"type":"string","description":"The agent's name"},"task":{"type":"string","description":"What it is to do"}`
	const list = `{"type":"array","items":{"type":"object","properties":{` + task + `}}}`
	return engine.NodeTool{
		Name: Name, Description: description.String(), Sequential: true,
		Schema: json.RawMessage(`{"type":"object","properties":{` + task + `,"tasks":` + list + `,"chain":` + list + `}}`),
	}
}

// Task is the work of one child.
type Task struct {
	// Index is its place in the call.
	Index  int
	Role   Role
	Prompt string
	Files  v1alpha1.FileAccess

	chained bool
	started func()
}

// Started lets the next task of a parallel call start, so that the children are created in the order of their tasks.
func (t Task) Started() {
	if t.started != nil {
		t.started()
	}
}

// Result is how a child has ended.
type Result struct {
	// Session is the child's name.
	Session string
	// Answer is not cut.
	Answer  string
	Outcome outcome.Outcome
	// Notes say what has become of the files of a child that had a copy.
	Notes []string
}
