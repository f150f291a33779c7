package turn

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// maxRepeats is how many identical calls in a row, with identical results, end a Turn.
	maxRepeats = 20
	// A call counts as waiting for something if it takes minWait, or minSleep if it also says that it sleeps.
	minWait  = time.Second
	minSleep = 50 * time.Millisecond
)

// sleeps matches sleep 2, sleep "$delay", time.sleep(0.5) and the like, in a call's JSON.
var sleeps = regexp.MustCompile(`(?i)sleep[ (\\"]+[0-9.$]`)

// repeats counts the calls in a row that were the same and had the same result.
type repeats struct {
	count  int
	tool   string
	digest [sha256.Size]byte
}

// add takes a call that has its result. A call that waits is a poll, which may well have the same result many times.
func (r *repeats) add(use, result events.Event) {
	if took := result.ProcessedAt.Sub(use.ProcessedAt); took >= minWait || took >= minSleep && sleeps.Match(use.Input) {
		*r = repeats{}
		return
	}
	text := engine.LongOutputName.ReplaceAllString(result.Text(), "")
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %s %t %s", use.Name, use.Input, result.Failed(), text))
	if digest != r.digest {
		*r = repeats{tool: use.Name, digest: digest}
	}
	r.count++
}

// check returns a problem if the agent is going round in a loop.
func (r *repeats) check() error {
	if r.count < maxRepeats {
		return nil
	}
	return problem.New(reason.AgentStuck,
		"The agent has made the same call of %s %d times in a row, with the same result. "+
			"Send another Turn that tells it what to do instead, or choose another model.", r.tool, r.count)
}

func (r *recorder) checkRepeats() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.repeats.check()
}

// resetRepeats gives the agent a new start after a message from its user.
func (r *recorder) resetRepeats() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tally.repeats = repeats{}
}
