package relay

import (
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/piloop/piloop/pkg/engine"
)

const (
	maxDelay = time.Minute
	// maxAdaptations bounds how often an engine hears a refusal in the provider's own words. It may adapt its
	// request to them, or mistake them for a passing failure.
	maxAdaptations = 4
)

// A reference is how an error names a verdict. The letter keeps Pi from reading the number as an HTTP status.
const referenceFormat = "(failure n%d)"

var referencePattern = regexp.MustCompile(`\(failure n(\d+)\)`)

// attempts decides whether and when a failed request is tried again. The engines only do as they are told.
type attempts struct {
	model engine.Model

	mu sync.Mutex
	// passing and refusals count those since the last good answer. Rate limits are not counted.
	passing, refusals int
	delays            *backoff.ExponentialBackOff
	notBefore         time.Time
	verdicts          []*engine.RequestFailure
}

func (a *attempts) begin(model engine.Model, firstDelay time.Duration) {
	a.model = model
	a.delays = &backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: maxDelay, RandomizationFactor: 0.2}
}

func (a *attempts) succeed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.passing, a.refusals = 0, 0
	a.delays.Reset()
}

// fail returns the verdict on a failure, and the reference under which explain finds it.
func (a *attempts) fail(failed *failure) (_ *engine.RequestFailure, reference string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	verdict := &engine.RequestFailure{Retry: failed.cause == rateLimit}
	switch {
	case failed.passing():
		a.passing++
		verdict.Retry = a.passing <= a.model.Retries
	case failed.cause == badRequest:
		a.refusals++
	}
	if verdict.Retry {
		delay := a.delays.NextBackOff()
		if failed.retryAfter > 0 {
			delay = failed.retryAfter
		}
		a.notBefore = time.Now().Add(delay)
	}
	described := failed.describe(a.model, verdict.Retry)
	verdict.Reason = described.Reason
	verdict.Message = described.Message
	a.verdicts = append(a.verdicts, verdict)
	return verdict, fmt.Sprintf(referenceFormat, len(a.verdicts))
}

func (a *attempts) mayAdapt() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.refusals <= maxAdaptations
}

// pause is how long the provider is yet to be left alone.
func (a *attempts) pause() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Until(a.notBefore)
}

func (a *attempts) explain(errorText string) *engine.RequestFailure {
	match := referencePattern.FindStringSubmatch(errorText)
	if match == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if number, _ := strconv.Atoi(match[1]); number >= 1 && number <= len(a.verdicts) {
		return a.verdicts[number-1]
	}
	return nil
}
