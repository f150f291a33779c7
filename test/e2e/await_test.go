package e2e

import (
	"context"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
)

// await reads the Turn into itself until it matches. It fails at once if the Turn finishes without matching.
func (c *cluster) await(turn *v1alpha1.Turn, matcher OmegaMatcher) {
	GinkgoHelper()
	c.awaitDuring(turn, func() any { return turn }, matcher)
}

// awaitRequest returns when the model has the Turn's prompt.
func (c *cluster) awaitRequest(turn *v1alpha1.Turn) {
	GinkgoHelper()
	c.awaitDuring(turn, func() any { return len(model.Requests(turn.Spec.Prompt)) }, BeNumerically(">", 0))
}

// awaitProcesses returns when the Turn has started this many of the processes.
func (c *cluster) awaitProcesses(turn *v1alpha1.Turn, processes sleepers, count int) {
	GinkgoHelper()
	c.awaitDuring(turn, func() any { return processes.alive() }, HaveLen(count))
}

// awaitDuring polls a value that only an unfinished Turn can bring to match.
func (c *cluster) awaitDuring(turn *v1alpha1.Turn, poll func() any, matcher OmegaMatcher) {
	GinkgoHelper()
	Eventually(func() (any, error) {
		if _, err := c.current(turn)(); err != nil {
			return nil, err
		}
		value := poll()
		if matches, _ := matcher.Match(value); matches || !turn.Finished() {
			return value, nil
		}
		outcome := turn.Status.Condition(v1alpha1.ConditionFinished)
		return nil, StopTrying(fmt.Sprintf("turn/%s has finished with %s: %s", turn.Name, outcome.Reason, outcome.Message))
	}).Should(matcher)
}

// withinAMinute bounds a wait on a watch, as Eventually bounds a poll.
func withinAMinute() context.Context {
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	DeferCleanup(cancel)
	return limited
}
