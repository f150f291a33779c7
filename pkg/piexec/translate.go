package piexec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// translation turns one type of Pi's events into ours.
type translation struct {
	translate func(*translator, []byte) ([]events.Event, error)
	// authority says that the record would be wrong without the event, so a malformed one fails the
	// Turn. A malformed event without authority is inert.
	authority bool
}

// translations leaves out, among others, turn_end, agent_end and tool_execution_*. They repeat what
// message_end says, usage included.
var translations = map[string]translation{
	"session":          {(*translator).header, true},
	"message_end":      {(*translator).messageEnd, true},
	"compaction_end":   {(*translator).compactionEnd, true},
	"entry_appended":   {(*translator).entryAppended, true},
	"turn_start":       {(*translator).requestStart, false},
	"compaction_start": {(*translator).requestStart, false},
	"message_update":   {(*translator).messageUpdate, false},
	"auto_retry_start": {(*translator).retryStart, false},
	"agent_settled":    {(*translator).settle, false},
}

func translatable(kind string) bool { return translations[kind].translate != nil }

// translator follows the output of one Pi process.
type translator struct {
	sink  engine.Sink
	model engine.Model
	// explain is that of engine.Node.
	explain func(errorText string) *engine.RequestFailure
	// expectedID is the conversation that Pi was told to resume.
	expectedID string
	// stopped is closed once the Turn has been told to end. The relay passes no request after that.
	stopped <-chan struct{}

	identity *header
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
	// ownRetries counts those, since the last answer, that Pi has made without being told to by the relay.
	ownRetries int
}

type call struct{ modelsID, eventID string }

// translate reads up to Pi's last event, the end of the output or a failure.
func (t *translator) translate(output io.Reader) error {
	lines := newLineReader(output, MaxLineBytes, translatable)
	for !t.settled {
		next, err := lines.next()
		if err != nil {
			return nil //nolint:nilerr // The output has ended. The verdict says whether too early.
		}
		if err := t.line(next); err != nil {
			return err
		}
	}
	return nil
}

func (t *translator) line(next line) error {
	kind := next.declared
	if kind == "" {
		var probe struct {
			Type string `json:"type"`
		}
		_ = json.Unmarshal(next.text, &probe) // What is no event has no type, and is inert.
		kind = probe.Type
	}
	translation, known := translations[kind]
	if !known {
		return nil
	}

	var translated []events.Event
	var err error
	switch {
	case next.tooLong:
		err = fmt.Errorf("its line is over %d MiB", MaxLineBytes>>20)
	case t.identity == nil && kind != "session":
		err = errors.New("it came before the session header")
	case !translation.authority && !json.Valid(next.text):
	default:
		translated, err = translation.translate(t, next.text)
	}
	if err != nil && translation.authority {
		return engine.Errorf(reason.ProtocolError,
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

func (t *translator) header(text []byte) ([]events.Event, error) {
	var h header
	switch err := json.Unmarshal(text, &h); {
	case err != nil:
		return nil, err
	case t.identity != nil:
		return nil, errors.New("it is the second header")
	case h.ID == "" || h.Version < 1:
		return nil, errors.New("it lacks an id or a version")
	}
	if t.identity = &h; h.ID != t.expectedID {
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
		t.aborted = true // The relay has given the request up, and Pi may hear of that before its signal.
		if t.requestID == "" {
			return nil, nil
		}
	}
	draft := t.draft
	t.last, t.draft = message, engine.Draft{}
	if message.failed() { // Pi drops the partial text of a failed attempt, and runs none of its calls.
		return t.request(*message.Usage, true), nil
	}
	t.ownRetries = 0
	said := draft.Finish(t.sink, message.Content.text("thinking"), message.Content.text("text"))
	translated := t.request(*message.Usage, false, said...)
	for _, b := range message.Content {
		if b.Type == "toolCall" {
			use := events.NewToolUse(cmp.Or(*b.Name, "unnamed"), b.input())
			t.calls = append(t.calls, call{*b.ID, use.ID})
			translated = append(translated, use)
		}
	}
	return translated, nil
}

func (t *translator) toolResult(message *toolResultMessage) ([]events.Event, error) {
	if err := message.validate(); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(t.calls, func(c call) bool { return c.modelsID == *message.ToolCallID })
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
		translated = append(translated, t.passingError("The conversation could not be compacted: ", event.ErrorMessage))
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
	case "compaction": // The extension's. Pi's own comes as compaction_end.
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
	return []events.Event{t.passingError("", event.ErrorMessage)}, nil
}

// passingError tells of a failed request after which the Turn goes on.
func (t *translator) passingError(preface, errorText string) events.Event {
	if failure := t.explain(errorText); failure != nil {
		return events.NewError(failure.Reason, preface+failure.Message, events.Retrying)
	}
	return events.NewError(reason.ModelRequestFailed, preface+errorText, events.Retrying)
}

func (t *translator) settle(text []byte) ([]events.Event, error) {
	var event struct {
		Aborted bool `json:"aborted"`
	}
	err := json.Unmarshal(text, &event)
	t.settled, t.aborted = err == nil, t.aborted || event.Aborted
	return nil, err
}
