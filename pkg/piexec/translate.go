package piexec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// translation turns one type of Pi's events into ours.
type translation struct {
	translate func(*translator, []byte) ([]events.Event, error)
	// essential says that the record would be wrong without the event, so a malformed event fails the Turn.
	// Any other malformed event is ignored.
	essential bool
}

// translations leaves out, among others, turn_end and agent_end. They repeat what message_end says, usage included.
var translations = map[string]translation{
	"session":          {(*translator).sessionHeader, true},
	"message_end":      {(*translator).messageEnd, true},
	"compaction_end":   {(*translator).compactionEnd, true},
	"entry_appended":   {(*translator).entryAppended, true},
	"turn_start":       {(*translator).requestStart, false},
	"compaction_start": {(*translator).requestStart, false},
	"message_update":   {(*translator).messageUpdate, false},
	"auto_retry_start": {(*translator).retryStart, false},
	"agent_settled":    {(*translator).settle, false},
}

// These repeat a call and its result too, and matter only for the moment at which they come.
const (
	toolStart = "tool_execution_start"
	toolEnd   = "tool_execution_end"
)

func translatable(kind string) bool { return translations[kind].translate != nil }

func needOf(kind string) need {
	switch {
	case translatable(kind):
		return wholeLine
	case kind == toolStart || kind == toolEnd:
		return startOfLine
	}
	return nothing
}

// translator follows the output of one Pi process.
type translator struct {
	sink  engine.Sink
	model engine.Model
	// explain is engine.Node.Explain.
	explain func(errorText string) *engine.RequestFailure
	// expectedID is the conversation that Pi was told to resume.
	expectedID string
	// stopped is closed once the Turn has been told to end. The relay passes no request after that.
	stopped <-chan struct{}

	// header is nil until Pi has printed it.
	header *header
	// requestID is the span of the model request in flight.
	requestID string
	draft     engine.Draft
	// calls await their results. It is a queue, because models reuse the ids of their calls.
	calls []call

	last    *assistantMessage
	settled bool
	aborted bool
	// withdrawn says that the extension has given up on the prompt, for lack of room.
	withdrawn bool
	// ownRetries counts the retries since the last answer that Pi has made without the relay asking for them.
	ownRetries int
}

// call links the id that the model has given a tool call to the id of its event.
type call struct {
	modelID, eventID string
	// seen has toolStart and toolEnd, once they have come.
	seen []string
}

// translate reads up to Pi's last event, the end of the output or a failure.
func (t *translator) translate(output io.Reader) error {
	lines := newLineReader(output, MaxLineBytes, needOf)
	for !t.settled {
		next, err := lines.next()
		if err != nil {
			return nil //nolint:nilerr // The output has ended. The result says whether that was too early.
		}
		if err := t.translateLine(next); err != nil {
			return err
		}
	}
	return nil
}

func (t *translator) translateLine(next line) error {
	kind := typeOf(next)
	if needOf(kind) == startOfLine {
		t.passOnTime(kind, gjson.GetBytes(next.text, "toolCallId").Str)
	}
	if !translatable(kind) {
		return nil
	}
	translated, err := t.eventsOf(kind, next)
	if err != nil && translations[kind].essential {
		return problem.New(reason.ProtocolError,
			"Pi printed a %s event that piloop cannot trust: %v. Check that `pi` is an unmodified Pi.", kind, err)
	}
	if t.ownRetries > t.model.Retries {
		return engine.Unreadable(t.model, t.last.ErrorMessage)
	}
	if len(translated) == 0 {
		return nil
	}
	return t.sink.Append(translated...)
}

// passOnTime tells the sink of a tool's start or end. It means the first call with this id that has not had such an event.
func (t *translator) passOnTime(kind, modelID string) {
	i := slices.IndexFunc(t.calls, func(c call) bool { return c.modelID == modelID && !slices.Contains(c.seen, kind) })
	if i < 0 {
		return
	}
	t.calls[i].seen = append(t.calls[i].seen, kind)
	if kind == toolStart {
		t.sink.ToolStarted(t.calls[i].eventID)
	} else {
		t.sink.ToolEnded(t.calls[i].eventID)
	}
}

// typeOf returns "" for a line that is not an event.
func typeOf(next line) string {
	if next.declared != "" {
		return next.declared
	}
	var event struct {
		Type string `json:"type"`
	}
	_ = json.Unmarshal(next.text, &event)
	return event.Type
}

func (t *translator) eventsOf(kind string, next line) ([]events.Event, error) {
	translation := translations[kind]
	switch {
	case next.tooLong:
		return nil, fmt.Errorf("its line is over %d MiB", MaxLineBytes>>20)
	case t.header == nil && kind != "session":
		return nil, errors.New("it came before the session header")
	case !translation.essential && !json.Valid(next.text): // Some of these translations do not parse their line.
		return nil, errors.New("it is not JSON")
	}
	return translation.translate(t, next.text)
}

func (t *translator) sessionHeader(text []byte) ([]events.Event, error) {
	var h header
	if err := json.Unmarshal(text, &h); err != nil {
		return nil, err
	}
	switch {
	case t.header != nil:
		return nil, errors.New("it is the second header")
	case h.ID == "" || h.Version < 1:
		return nil, errors.New("it lacks an id or a version")
	}
	t.header = &h
	if h.ID != t.expectedID {
		return nil, errors.New("it is of another conversation")
	}
	return nil, nil
}

// requestStart opens a span at turn_start, since message_start comes only with the first bytes of
// the answer.
func (t *translator) requestStart([]byte) ([]events.Event, error) {
	if t.stopping() { // Pi may see its tool end, and go on, before it sees its own signal.
		return nil, nil
	}
	return t.openSpan(), nil
}

func (t *translator) stopping() bool {
	select {
	case <-t.stopped:
		return true
	default:
		return false
	}
}

func (t *translator) openSpan() []events.Event {
	if t.requestID != "" {
		return nil
	}
	start := events.New(events.ModelRequestStart)
	t.requestID = start.ID
	return []events.Event{start}
}

// request returns the events of one model request, with a span around them.
func (t *translator) request(spent usage, failed bool, within ...events.Event) []events.Event {
	start := t.openSpan()
	end := events.NewRequestEnd(t.requestID, events.Usage(spent), failed)
	t.requestID = ""
	return append(append(start, within...), end)
}

// sideRequest returns a span for usage that Pi reports after the fact.
func sideRequest(spent usage) []events.Event {
	return new(translator).request(spent, false)
}

func (t *translator) messageUpdate(text []byte) ([]events.Event, error) {
	var event struct {
		Update struct {
			Type  string `json:"type"`
			Block int    `json:"contentIndex"`
			Delta string `json:"delta"`
		} `json:"assistantMessageEvent"`
	}
	if err := json.Unmarshal(text, &event); err != nil || event.Update.Type != "text_delta" {
		return nil, err
	}
	t.draft.Write(t.sink, event.Update.Block, event.Update.Delta)
	return nil, nil
}

func (t *translator) messageEnd(text []byte) ([]events.Event, error) {
	var who struct {
		Message struct {
			Role string `json:"role"`
		} `json:"message"`
	}
	if err := json.Unmarshal(text, &who); err != nil {
		return nil, err
	}
	switch who.Message.Role {
	case "":
		return nil, errors.New("its message has no role")
	case "assistant":
		return decodeMessage(text, t.assistant)
	case "toolResult":
		return decodeMessage(text, t.toolResult)
	}
	return nil, nil
}

func decodeMessage[M any](text []byte, translate func(*M) ([]events.Event, error)) ([]events.Event, error) {
	var event struct {
		Message M `json:"message"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return nil, err
	}
	return translate(&event.Message)
}

func (t *translator) assistant(message *assistantMessage) ([]events.Event, error) {
	if err := message.validate(); err != nil {
		return nil, err
	}
	if message.failed() && t.stopping() {
		t.aborted = true // The relay has cancelled the request, and Pi may notice that before its signal.
		if t.requestID == "" {
			return nil, nil
		}
	}
	draft := t.draft
	t.draft = engine.Draft{}
	t.last = message
	if message.failed() { // Pi drops the partial text of a failed attempt, and runs none of its calls.
		return t.request(*message.Usage, true), nil
	}
	t.ownRetries = 0
	content := draft.Finish(t.sink, message.Content.thinking(), message.Content.text())
	translated := t.request(*message.Usage, false, content...)
	for _, b := range message.Content {
		if b.Type == "toolCall" {
			use := events.NewToolUse(cmp.Or(*b.Name, "unnamed"), b.input())
			t.calls = append(t.calls, call{modelID: *b.ID, eventID: use.ID})
			translated = append(translated, use)
		}
	}
	return translated, nil
}

func (t *translator) toolResult(message *toolResultMessage) ([]events.Event, error) {
	if err := message.validate(); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t.calls, func(c call) bool { return c.modelID == *message.ToolCallID })
	if i < 0 {
		return nil, errors.New("it holds the result of a tool call that was not made")
	}
	result := message.result().Event(t.calls[i].eventID, t.model)
	t.calls = slices.Delete(t.calls, i, i+1)
	if message.Usage != nil {
		return append(sideRequest(*message.Usage), result), nil
	}
	return []events.Event{result}, nil
}

func (t *translator) compactionEnd(text []byte) ([]events.Event, error) {
	var event struct {
		Result *struct {
			Usage usage `json:"usage"`
		} `json:"result"`
		ErrorMessage string `json:"errorMessage"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return nil, err
	}
	if event.Result != nil {
		span := t.request(event.Result.Usage, false)
		compacted := events.New(events.ContextCompacted)
		compacted.ModelRequestStartID = span[len(span)-1].ModelRequestStartID
		return append(span, compacted), nil
	}

	var translated []events.Event
	if t.requestID != "" { // Pi also reports a compaction that it did not attempt.
		translated = t.request(usage{}, true)
	}
	if event.ErrorMessage != "" {
		translated = append(translated, t.retryingError("The conversation could not be compacted: ", event.ErrorMessage))
	}
	return translated, nil
}

func (t *translator) entryAppended(text []byte) ([]events.Event, error) {
	var event struct {
		Entry struct {
			Type   string          `json:"type"`
			Custom string          `json:"customType"`
			Usage  json.RawMessage `json:"usage"`
		} `json:"entry"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return nil, err
	}
	switch event.Entry.Type {
	case "usage":
		var spent usage
		if err := spent.UnmarshalJSON(event.Entry.Usage); err != nil {
			return nil, err
		}
		return sideRequest(spent), nil
	case "compaction": // This comes from the extension. Pi's own compaction comes as compaction_end.
		return []events.Event{events.NewText(events.Notice, engine.CutNotice)}, nil
	case "custom":
		t.withdrawn = t.withdrawn || event.Entry.Custom == "piloop.withdrawn"
	}
	return nil, nil
}

func (t *translator) retryStart(text []byte) ([]events.Event, error) {
	var event struct {
		ErrorMessage string `json:"errorMessage"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return nil, err
	}
	if t.explain(event.ErrorMessage) == nil && t.last != nil {
		t.ownRetries++
	}
	return []events.Event{t.retryingError("", event.ErrorMessage)}, nil
}

// retryingError returns the event for a failed request after which the Turn goes on.
func (t *translator) retryingError(preface, errorText string) events.Event {
	if failure := t.explain(errorText); failure != nil {
		return events.NewError(failure.Reason, preface+failure.Message, events.Retrying)
	}
	return events.NewError(reason.ModelRequestFailed, preface+errorText, events.Retrying)
}

func (t *translator) settle(text []byte) ([]events.Event, error) {
	var event struct {
		Aborted bool `json:"aborted"`
	}
	if err := json.Unmarshal(text, &event); err != nil {
		return nil, err
	}
	t.settled = true
	t.aborted = t.aborted || event.Aborted
	return nil, nil
}
