package turn

import (
	"slices"

	"github.com/piloop/piloop/pkg/events"
)

// addUnreportedUsage completes the usage of a request that has ended. For a failed request, the relay's figure is the whole.
func (r *recorder) addUnreportedUsage(batch []events.Event) {
	i := slices.IndexFunc(batch, func(event events.Event) bool { return event.Type == events.ModelRequestEnd })
	if i < 0 || r.takeUnreportedUsage == nil {
		return
	}
	end, unreported := &batch[i], r.takeUnreportedUsage()
	if end.Failed() && unreported != (events.Usage{}) {
		end.ModelUsage = &unreported
		return
	}
	r.reportedUsage = r.reportedUsage.Plus(*end.ModelUsage)
	end.ModelUsage = new(end.ModelUsage.Plus(unreported))
}

// recordMissedUsage records, as one request, the answers that have passed the relay and that the engine has not reported.
// A command of the agent's can ask for them with the Turn's token, and an engine can be stopped before it reports one.
func (r *recorder) recordMissedUsage(answered events.Usage) error {
	missed := answered.Beyond(r.reportedUsage)
	if missed.OutputTokens == 0 {
		return nil
	}
	if startID, open := r.openRequest(); open {
		return r.record(events.NewRequestEnd(startID, missed, true))
	}
	start := events.New(events.ModelRequestStart)
	return r.record(
		events.NewText(events.Notice, "A command has asked the model with the Turn's token. What it has spent counts as one request."),
		start, events.NewRequestEnd(start.ID, missed, false))
}

func (r *recorder) openRequest() (startID string, open bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.tally.openRequests) == 0 {
		return "", false
	}
	return r.tally.openRequests[0], true
}
