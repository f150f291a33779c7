// Package problem is piloop's one kind of error for users: a reason, and a message that names the cause and the next step.
//
// Functions return a problem as a plain error. Any other error is a fault of the machinery, such as a failed write or an
// API server that does not answer.
package problem

import (
	"errors"
	"fmt"
	"slices"
)

// Problem says why work has to wait, or why it has failed.
type Problem struct {
	// Reason is one of the codes in package reason.
	Reason  string
	Message string
}

func (p *Problem) Error() string { return p.Reason + ": " + p.Message }

// New returns a problem with a formatted message.
func New(reason, format string, args ...any) error {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// As returns the problem that err is or wraps. It reports false for nil and for any other error.
func As(err error) (*Problem, bool) { return errors.AsType[*Problem](err) }

// Is reports whether err is a problem with one of the reasons.
func Is(err error, reasons ...string) bool {
	p, ok := As(err)
	return ok && slices.Contains(reasons, p.Reason)
}

// Message returns a problem's message without its reason, and the text of any other error.
func Message(err error) string {
	if p, ok := As(err); ok {
		return p.Message
	}
	return err.Error()
}
