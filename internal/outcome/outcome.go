// Package outcome says how a Turn has ended. An outcome is a fact to record and show, and so it is not an error.
package outcome

import (
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// Outcome is one of reason.Outcomes, with a message for the user.
type Outcome struct {
	Reason  string
	Message string
}

// Completed is the outcome of a Turn that has succeeded.
var Completed = Outcome{Reason: reason.Completed, Message: "The agent gave its answer."}

// Of returns the outcome of a Turn whose work has returned err.
func Of(err error) Outcome {
	if err == nil {
		return Completed
	}
	p, _ := problem.As(problem.OrStorageFailed(err))
	return Outcome{Reason: p.Reason, Message: p.Message}
}

// Succeeded reports whether the Turn has done what was asked.
func (o Outcome) Succeeded() bool { return o.Reason == reason.Completed }
