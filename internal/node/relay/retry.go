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
	// maxAdaptations bounds how often an engine gets a refusal in the provider's own words. The engine may adapt its
	// request to those words, but may also mistake them for a transient failure and retry for ever.
	maxAdaptations = 4
)

// A reference in an error's text identifies a recorded failure. The letter keeps Pi from reading the number as an HTTP status.
const referenceFormat = "(failure n%d)"

var referencePattern = regexp.MustCompile(`\(failure n(\d+)\)`)

// retryPolicy decides whether and when a failed request is tried again. The engines only follow its decisions.
type retryPolicy struct {
	model engine.Model

	mu sync.Mutex
	// transientFailures and badRequests are counted from the last good answer. Rate limits are not counted.
	transientFailures, badRequests int
	delays                         *backoff.ExponentialBackOff
	notBefore                      time.Time
	recorded                       []*engine.RequestFailure
}

func newRetryPolicy(model engine.Model, firstDelay time.Duration) *retryPolicy {
	delays := &backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: maxDelay, RandomizationFactor: 0.2}
	return &retryPolicy{model: model, delays: delays}
}

func (p *retryPolicy) recordSuccess() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.transientFailures = 0
	p.badRequests = 0
	p.delays.Reset()
}

// recordFailure returns the failure with the decision whether to retry, and the reference by which lookUp finds it.
func (p *retryPolicy) recordFailure(failed *failure) (*engine.RequestFailure, string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	retry := failed.cause == rateLimit
	switch {
	case failed.transient():
		p.transientFailures++
		retry = p.transientFailures <= p.model.Retries
	case failed.cause == badRequest:
		p.badRequests++
	}
	if retry {
		delay := p.delays.NextBackOff()
		if failed.retryAfter > 0 {
			delay = failed.retryAfter
		}
		p.notBefore = time.Now().Add(delay)
	}
	decision := failed.forEngine(p.model, retry)
	p.recorded = append(p.recorded, decision)
	return decision, fmt.Sprintf(referenceFormat, len(p.recorded))
}

func (p *retryPolicy) mayAdapt() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.badRequests <= maxAdaptations
}

// remainingDelay is how long the next request has to wait.
func (p *retryPolicy) remainingDelay() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Until(p.notBefore)
}

// lookUp returns nil if the text has no valid reference.
func (p *retryPolicy) lookUp(errorText string) *engine.RequestFailure {
	match := referencePattern.FindStringSubmatch(errorText)
	if match == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	number, err := strconv.Atoi(match[1])
	if err != nil || number < 1 || number > len(p.recorded) {
		return nil
	}
	return p.recorded[number-1]
}
