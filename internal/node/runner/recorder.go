package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// MaxToolResultBytes is five times what Pi's own tools return.
	MaxToolResultBytes = 256 << 10
	// MaxOutputBytes bounds the answer in a Turn's status.
	MaxOutputBytes = 16 << 10
	// maxErrorBytes has room for a whole tail of stderr.
	maxErrorBytes = 80 << 10
)

// recorder is the engine.Sink of one Turn, and the only way from an engine to the log.
type recorder struct {
	log     *events.Log
	secrets redact.Secrets
	// spent is called when the Turn's totals have grown.
	spent        func()
	prices       *models.Prices
	meter        meter
	usage        metrics.Usage
	filesChanged *int64
	// unreported, once the engine runs, returns the usage that only the relay knows of.
	unreported func() events.Usage

	previewID string
	preview   redact.Stream

	mu    sync.Mutex
	turn  events.Turn
	tally tally
	// asks is the call that waits for the user.
	asks *events.Event
	// rateLimit says why its model requests wait, while they do.
	rateLimit string
	// working are the recorders of its children, by name, from their start until their usage is in the tally.
	working map[string]*recorder
}

// open claims the Turn.
func (r *recorder) open(prompt string) error {
	opening := []events.Event{events.NewText(events.UserMessage, prompt), events.New(events.StatusRunning)}
	if err := r.clean(opening); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Claim(&r.turn, opening...)
}

// replay restores the tally of a Turn that an earlier node agent left unfinished.
func (r *recorder) replay(ctx context.Context) error {
	for record, err := range r.log.Read(ctx, events.Query{Session: r.turn.Session, After: r.turn.FirstSeq - 1}) {
		if err != nil {
			return err
		}
		event, err := record.Event()
		if err != nil {
			return err
		}
		r.tally.count(event)
	}
	return nil
}

func (r *recorder) Append(batch ...events.Event) error { return r.remember(nil, batch) }

// remember is Append with entries for the history.
func (r *recorder) remember(entries []events.HistoryEntry, batch []events.Event) error {
	if slices.ContainsFunc(batch, func(event events.Event) bool { return event.ID == r.previewID }) {
		r.announce(r.preview.Flush())
	}
	// A start within a larger batch tells of a request that is over already.
	opens := len(batch) == 1 && batch[0].Type == events.ModelRequestStart
	if opens {
		if err := r.meter.check(r.totals()); err != nil {
			return err
		}
	}
	r.addUnreported(batch)
	first := opens && r.starting()
	if err := r.store(entries, batch); err != nil {
		return err
	}
	if opens {
		r.meter.pass()
	}
	if first {
		metrics.FirstRequest.Observe(time.Since(r.turn.StartedAt).Seconds())
	}
	return nil
}

// addUnreported completes the usage of a request that has ended. Of a failed one, the relay knows all that the engine does.
func (r *recorder) addUnreported(batch []events.Event) {
	i := slices.IndexFunc(batch, func(event events.Event) bool { return event.Type == events.ModelRequestEnd })
	if i < 0 || r.unreported == nil {
		return
	}
	if more := r.unreported(); batch[i].Failed() && more != (events.Usage{}) {
		batch[i].ModelUsage = &more
	} else {
		batch[i].ModelUsage = new(batch[i].ModelUsage.Plus(more))
	}
}

// note stores events. Unlike Append it may be called beside the engine.
func (r *recorder) note(batch ...events.Event) error { return r.store(nil, batch) }

func (r *recorder) store(entries []events.HistoryEntry, batch []events.Event) error {
	if err := r.clean(batch); err != nil {
		return err
	}
	if err := r.log.AppendHistory(r.turn.Session, entries, batch...); err != nil {
		return storageFailure(err)
	}
	if r.count(batch) {
		r.meter.revoke()
		r.spent()
	}
	return nil
}

func (r *recorder) count(batch []events.Event) (grown bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.tally.totals
	for _, event := range batch {
		r.tally.count(event)
		r.usage.Count(event)
		if event.Type == events.SubagentFinished {
			delete(r.working, event.Subagent.Session)
		}
	}
	return r.tally.totals != before
}

func (r *recorder) Preview(messageID, text string) {
	if text != "" && messageID != r.previewID {
		r.previewID, r.preview = messageID, redact.Stream{Secrets: r.secrets}
		r.publish(events.NewPreviewStart(messageID))
	}
	r.announce(r.preview.Push(text))
}

func (r *recorder) announce(text string) {
	if text != "" {
		r.publish(events.NewPreviewDelta(r.previewID, text))
	}
}

func (r *recorder) publish(event events.Event) {
	event.Turn = r.turn.Name
	_ = r.log.Broadcast(r.turn.Session, event) // A preview is plain text, and always encodes.
}

// clean makes events fit to be stored. It redacts before it cuts, or half a secret could remain.
func (r *recorder) clean(batch []events.Event) (err error) {
	for i := range batch {
		event := &batch[i]
		event.Turn, event.Name, event.DenyMessage = r.turn.Name, r.secrets.String(event.Name), r.secrets.String(event.DenyMessage)
		for j := range event.Content {
			text := r.secrets.String(event.Content[j].Text)
			if event.Type == events.ToolResult && len(text) > MaxToolResultBytes {
				text, event.Truncated = clip.Middle(text, MaxToolResultBytes), true
			}
			event.Content[j].Text = text
		}
		if event.ModelUsage != nil {
			event.CostUSD = plan.Cost(r.prices, *event.ModelUsage)
		}
		if event.Error != nil {
			event.Error.Message = r.cleanMessage(event.Error.Message)
		}
		if event.Input != nil {
			if event.Input, err = r.secrets.JSON(event.Input); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *recorder) cleanMessage(message string) string {
	return clip.Middle(r.secrets.String(message), maxErrorBytes)
}

// close stores the outcome, and the events that end the Turn, in one commit.
func (r *recorder) close(outcome *engine.Error, leftover string) error {
	turn := r.concluded(outcome, leftover)
	closing := r.tally.closers(outcome.Reason)
	switch outcome.Reason {
	case reason.Completed:
		closing = append(closing, events.NewIdle(outcome.Reason, false))
	case reason.Cancelled:
		closing = append(append([]events.Event{events.New(events.UserInterrupt)}, closing...), events.NewIdle(outcome.Reason, false))
	default:
		closing = append(closing, events.NewError(outcome.Reason, outcome.Message, events.Exhausted), events.NewIdle(outcome.Reason, true))
	}
	if err := r.clean(closing); err != nil {
		return err
	}
	if err := r.log.Finish(&turn, closing...); err != nil {
		return err
	}
	r.show(turn)
	return nil
}

// concluded returns the Turn as it is with this outcome.
func (r *recorder) concluded(outcome *engine.Error, leftover string) events.Turn {
	turn := r.turn
	turn.Leftover = r.cleanMessage(leftover)
	turn.FinishedAt, turn.Reason, turn.Message = time.Now(), outcome.Reason, r.cleanMessage(outcome.Message)
	turn.Output = clip.Head(r.tally.answer, MaxOutputBytes)
	turn.OutputTruncated = len(turn.Output) < len(r.tally.answer)
	turn.Totals, turn.FilesChanged = r.tally.totals.Plus(events.Totals{Requests: int64(len(r.tally.openRequests))}), r.filesChanged
	return turn
}

// noteLeftover stores what is now left of a finished Turn's processes.
func (r *recorder) noteLeftover(leftover string) (changed bool, err error) {
	turn := r.turn
	if turn.Leftover = r.cleanMessage(leftover); turn.Leftover == r.turn.Leftover {
		return false, nil
	}
	if err := r.log.SetLeftover(&turn, turn.Leftover); err != nil {
		return false, err
	}
	r.show(turn)
	return true, nil
}

// show sets what snapshot returns from now on.
func (r *recorder) show(turn events.Turn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn = turn
}

func storageFailure(err error) *engine.Error {
	return engine.Errorf(reason.StorageFailed,
		"The node could not write to its data directory: %v. Free some space or repair the disk, then send another Turn.", err)
}
