package cli

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

const (
	// slowStepDelay is how long a step that is normally instant may take before the user is told what it waits for.
	slowStepDelay = 500 * time.Millisecond
	// waitNoticeDelay is how long a Turn must wait to start, for one reason, before the user is told.
	// A new Session always waits briefly for its node and its workspace, and for up to a second if the server has just started.
	waitNoticeDelay = 2 * time.Second
)

// waitNotice tells the user why a Turn waits to start, once the wait has lasted long enough to notice.
type waitNotice struct {
	clock clock.WithDelayedExecution
	print func(text string)

	mu sync.Mutex
	// reason and latest describe the current wait, and printed is the last description that the user has seen.
	reason, latest, printed string
	// timer is set while a description is waiting to be printed.
	timer clock.Timer
}

// update takes the Turn's latest state. A new reason starts the delay again.
// A new message for the same reason does not, or a wait whose message keeps changing would never be shown.
func (w *waitNotice) update(turn *v1alpha1.Turn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest = piloopclient.Describe(turn)
	reason := turn.Status.Condition(v1alpha1.ConditionSucceeded).Reason
	if reason != w.reason {
		w.reason = reason
		w.stopTimer()
	}
	if w.timer == nil && w.latest != w.printed {
		w.timer = w.clock.AfterFunc(waitNoticeDelay, func() { w.printLatest(reason) })
	}
}

func (w *waitNotice) printLatest(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil || reason != w.reason {
		return // The timer fired just as the wait ended.
	}
	w.timer = nil
	if w.latest != w.printed {
		w.printed = w.latest
		w.print(w.latest)
	}
}

// stop ends the wait. Nothing is printed after it has returned.
func (w *waitNotice) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopTimer()
}

func (w *waitNotice) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
	}
}
