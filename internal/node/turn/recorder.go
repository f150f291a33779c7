package turn

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// maxToolResultBytes is five times what Pi's own tools return.
	maxToolResultBytes = 256 << 10
	// maxErrorBytes has room for a whole tail of stderr.
	maxErrorBytes = 80 << 10
	// eventTimeout is how long a model request or a tool call waits for the event that announces it. An engine's output and its
	// requests travel separately, and either may arrive first.
	eventTimeout = 5 * time.Second
)

// recorder is the engine.Sink of one Turn, and the only way from an engine to the log. It redacts each event, bounds its size,
// prices it and counts it.
type recorder struct {
	services *Services
	// running ends when the Turn has to stop.
	running context.Context
	// initial is the Turn as it began. Its names and ids never change, so they can be read without the lock.
	initial events.TurnRecord
	secrets redact.Secrets
	prices  *models.Prices
	usage   metrics.Usage
	budget  budget
	// parent is set for a child, whose usage also counts as its parent's.
	parent *recorder
	// takeUnreportedUsage is set once the engine runs. It returns the usage that only the relay knows of.
	takeUnreportedUsage func() events.Usage
	stored              await.Signal

	// previewID, preview and reportedUsage belong to the engine's goroutine.
	previewID string
	preview   redact.Stream
	// reportedUsage is that of the good answers which the engine has reported.
	reportedUsage events.Usage

	// mu is never held over I/O. A parent's is taken before its child's.
	mu    sync.Mutex
	turn  events.TurnRecord
	tally tally
	// requestAllowed lets one model request through the relay.
	requestAllowed bool
	// activeChildren are by name, from their start until their usage is in the tally.
	activeChildren map[string]*recorder
	// toolTimes are by the id of their call, until its result is stored.
	toolTimes map[string]toolTimes
}

func newRecorder(running context.Context, services *Services, turn events.TurnRecord) *recorder {
	return &recorder{
		services: services, running: running, initial: turn, turn: turn,
		activeChildren: map[string]*recorder{}, toolTimes: map[string]toolTimes{},
	}
}

// claim stores the prompt, and the fact that the Turn has run. It succeeds only once for each Turn.
func (r *recorder) claim(prompt string) error {
	opening := []events.Event{events.NewText(events.UserMessage, prompt), events.New(events.StatusRunning)}
	if err := r.clean(opening); err != nil {
		return err
	}
	turn := r.initial
	if err := r.storeClaim(&turn, opening); err != nil {
		return err
	}
	r.setSnapshot(turn)
	return nil
}

func (r *recorder) storeClaim(turn *events.TurnRecord, opening []events.Event) error {
	if err := awaitRoom(r.running, func() error { return r.services.Log.Claim(turn, opening...) }); err != nil {
		return err
	}
	r.services.Workspaces.NoteClaimed(turn.Session, turn.UID)
	return nil
}

// claimSteering claims a steering Turn in the commit that stores its message, so that no message is delivered twice.
func (r *recorder) claimSteering(message Steering) error {
	batch := []events.Event{events.NewText(events.UserMessage, message.Prompt)}
	batch[0].SteeredBy = message.Key.Name
	if err := r.clean(batch); err != nil {
		return err
	}
	turn := r.initial
	turn.UID, turn.Name = string(message.UID), message.Key.Name
	turn.Steered = r.initial.Name
	turn.StartedAt = r.services.Clock.Now()
	r.resetRepeats()
	return r.storeClaim(&turn, batch)
}

// replay restores the tally of a Turn that an earlier node agent has left.
func (r *recorder) replay(ctx context.Context) error {
	for record, err := range r.services.Log.Read(ctx, events.Query{Session: r.initial.Session, After: r.initial.FirstSeq - 1}) {
		if err != nil {
			return err
		}
		event, err := record.Event()
		if err != nil {
			return err
		}
		r.tally.add(event)
	}
	return nil
}

// Append stores the engine's events.
func (r *recorder) Append(batch ...events.Event) error { return r.appendWithHistory(nil, batch) }

func (r *recorder) appendWithHistory(entries []events.HistoryEntry, batch []events.Event) error {
	if slices.ContainsFunc(batch, func(event events.Event) bool { return event.ID == r.previewID }) {
		r.broadcastDelta(r.preview.Flush())
	}
	// A start within a larger batch belongs to a request that is over already.
	if len(batch) == 1 && batch[0].Type == events.ModelRequestStart {
		return r.startRequest(entries, batch)
	}
	r.addUnreportedUsage(batch)
	chainCalls(batch)
	r.addToolTimes(batch)
	return r.store(entries, batch)
}

// startRequest checks the budget and the calls, now that all earlier events are known, and then lets the request through the relay.
func (r *recorder) startRequest(entries []events.HistoryEntry, batch []events.Event) error {
	if err := r.checkBudget(); err != nil {
		return err
	}
	if err := r.checkRepeats(); err != nil {
		return err
	}
	first := r.starting()
	if err := r.store(entries, batch); err != nil {
		return err
	}
	r.allowRequest()
	if first {
		metrics.FirstRequest.Observe(r.services.Clock.Since(r.initial.StartedAt).Seconds())
		r.publishProgress() // Standbys wait for this.
	}
	return nil
}

// record stores the node's own events. Unlike Append, it may be called from any goroutine.
func (r *recorder) record(batch ...events.Event) error { return r.store(nil, batch) }

func (r *recorder) store(entries []events.HistoryEntry, batch []events.Event) error {
	if err := r.clean(batch); err != nil {
		return err
	}
	if err := r.checkFits(entries, batch); err != nil {
		return err
	}
	err := awaitRoom(r.running, func() error { return r.services.Log.AppendHistory(r.initial.Session, entries, batch...) })
	if err != nil {
		return problem.OrStorageFailed(err)
	}
	spent := r.count(batch)
	r.stored.Notify()
	if spent {
		r.publishProgress()
	}
	return nil
}

// count reports whether the totals have grown.
func (r *recorder) count(batch []events.Event) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.tally.totals
	for _, event := range batch {
		r.tally.add(event)
		r.usage.Count(event)
		if event.Type == events.SubagentFinished {
			delete(r.activeChildren, event.Subagent.Session)
		}
	}
	if r.tally.totals == before {
		return false
	}
	r.requestAllowed = false // The budget has to be checked again.
	return true
}

func (r *recorder) publishProgress() {
	r.services.Changes.Publish(change.Change{
		Turn:    types.NamespacedName{Namespace: r.initial.Namespace, Name: r.initial.Name},
		Session: types.NamespacedName{Namespace: r.initial.Namespace, Name: r.initial.SessionName},
		Delay:   change.ProgressInterval,
	})
	if r.parent != nil {
		r.parent.publishProgress()
	}
}

// awaitEvent reports whether the condition comes to hold within eventTimeout. It is tested after each stored event.
func (r *recorder) awaitEvent(ctx context.Context, condition func() bool) bool {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := r.services.Clock.AfterFunc(eventTimeout, cancel)
	defer timer.Stop()
	return r.stored.Until(ctx, condition) == nil
}

// Preview shows a piece of a message to those who follow the Session. It is not stored.
func (r *recorder) Preview(messageID, text string) {
	if text != "" && messageID != r.previewID {
		r.previewID = messageID
		r.preview = redact.Stream{Secrets: r.secrets}
		r.broadcast(events.NewPreviewStart(messageID))
	}
	r.broadcastDelta(r.preview.Push(text))
}

func (r *recorder) broadcastDelta(text string) {
	if text != "" {
		r.broadcast(events.NewPreviewDelta(r.previewID, text))
	}
}

func (r *recorder) broadcast(event events.Event) {
	event.Turn = r.initial.Name
	_ = r.services.Log.Broadcast(r.initial.Session, event) // A preview is plain text, and always encodes.
}

// clean makes events fit to be stored. It redacts before it cuts, or half a secret could remain.
func (r *recorder) clean(batch []events.Event) (err error) {
	for i := range batch {
		event := &batch[i]
		event.Turn = r.initial.Name
		event.Name = r.secrets.String(event.Name)
		event.DenyMessage = r.secrets.String(event.DenyMessage)
		for j := range event.Content {
			text := r.secrets.String(event.Content[j].Text)
			if event.Type == events.ToolResult && len(text) > maxToolResultBytes {
				text = clip.Middle(text, maxToolResultBytes)
				event.Truncated = true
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
