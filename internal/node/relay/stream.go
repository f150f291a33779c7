package relay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

// drainTimeout bounds the wait for the end of a response after its last event. The wait lets the connection be reused.
const drainTimeout = 50 * time.Millisecond

// event is one server-sent event.
type event struct {
	name string
	data []byte
}

// answerStream normalises and redacts the events of one answer, and sends them to the engine.
type answerStream struct {
	api      string
	answer   *answer
	reader   reader
	redactor *streamRedactor
	out      *output
}

// relayAnswer holds back the events that end the answer until it knows that the answer is good.
// An engine would take those events for a success.
func (r *Route) relayAnswer(ctx context.Context, source *responseBody, request []byte, out *output) *failure {
	a := &answer{}
	s := &answerStream{
		api:      r.Model.API,
		answer:   a,
		reader:   r.dialect.newReader(r.Model, a),
		redactor: newStreamRedactor(r.credentials),
		out:      out,
	}
	failed := s.readAll(source)
	if errors.Is(context.Cause(ctx), errSilent) {
		failed = classifyConnectionError(errSilent)
	}
	closing := s.reader.finish()
	if failed == nil {
		failed = a.checkComplete()
	}
	if failed != nil {
		r.addUnreportedUsage(a.usage.Plus(a.estimateMissingUsage(request)))
		failed.text = string(redactDocument(r.Secrets, []byte(failed.text)))
		return failed
	}

	// Record first: once the engine has the closing events, it may end its span or send its next request.
	r.retries.recordSuccess()
	r.addAnsweredUsage(a.usage)
	r.addUnreportedUsage(a.estimateMissingUsage(request))
	for _, e := range closing {
		s.redactor.add(e, nil)
	}
	out.send(s.redactor.flush())
	source.drain()
	return nil
}

// readAll returns after the last event, or at the first failure.
func (s *answerStream) readAll(source *responseBody) *failure {
	buffered := bufio.NewReader(source)
	if start, _ := buffered.Peek(1); bytes.ContainsAny(start, "{[<") {
		return s.readDocument(buffered)
	}
	// Some servers leave out the blank line after their last event.
	terminated := io.MultiReader(buffered, strings.NewReader("\n\n"))
	decoder := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(terminated)})
	for !s.reader.sawLastEvent() && decoder.Next() {
		source.eventBytes = 0
		next := event{name: decoder.Event().Type, data: bytes.TrimSpace(decoder.Event().Data)}
		if failed := s.readEvent(next); failed != nil {
			return failed
		}
	}
	return classifyReadError(decoder.Err())
}

func (s *answerStream) readEvent(e event) *failure {
	if len(e.data) == 0 || e.name == "ping" {
		return nil
	}
	if failed := failureIn(e); failed != nil {
		return failed
	}
	if filler, ok := s.reader.(gapFiller); ok {
		if missing, needed := filler.missingBefore(e); needed {
			if failed := s.forward(missing); failed != nil {
				return failed
			}
		}
	}
	return s.forward(e)
}

// readDocument reads a response that is not a stream: an error, a web page, or a whole answer at once.
func (s *answerStream) readDocument(source io.Reader) *failure {
	document, err := io.ReadAll(source)
	if err != nil {
		return classifyReadError(err)
	}
	if gjson.ValidBytes(document) {
		whole := event{data: document}
		if failed := failureIn(whole); failed != nil {
			return failed
		}
		if s.api == engine.OpenAICompletions {
			return s.forward(whole)
		}
	}
	return failuref(notFound, "it has sent no stream of events, but %s", document)
}

func (s *answerStream) forward(e event) *failure {
	normalised, pieces, failed := s.reader.read(e)
	if failed != nil || normalised.data == nil {
		return failed
	}
	s.redactor.add(normalised, pieces)
	if s.answer.stopReason == unfinished {
		s.out.send(s.redactor.release())
	}
	s.answer.addBytes(pieces)
	return s.answer.checkSize(s.redactor.heldBytes)
}

// failureIn recognises the errors that any API can have within an answer.
func failureIn(e event) *failure {
	if string(e.data) == doneMark {
		return nil
	}
	report := gjson.GetBytes(e.data, "error")
	switch {
	case report.IsObject() || report.Str != "":
		return classifyEvent(report)
	case e.name == "error" || gjson.GetBytes(e.data, "type").Str == "error" || gjson.GetBytes(e.data, "object").Str == "error":
		return classifyEvent(gjson.Result{Type: gjson.JSON, Raw: string(e.data)})
	case !gjson.ValidBytes(e.data):
		return failuref(brokenAnswer, "an event is not JSON: %s", e.data)
	}
	return nil
}

var errEventTooLarge = fmt.Errorf("an event is over %d MiB", MaxAnswerBytes>>20)

func classifyReadError(err error) *failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errEventTooLarge) || errors.Is(err, bufio.ErrTooLong):
		return failuref(tooLarge, "%v", errEventTooLarge)
	}
	return failuref(brokenAnswer, "%v", err)
}

// responseBody restarts the idle timer with each read, and bounds the size of one event.
type responseBody struct {
	io.Reader
	idleTimer   *time.Timer
	idleTimeout time.Duration
	// eventBytes counts what has been read since the last whole event.
	eventBytes int
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.idleTimer.Reset(b.idleTimeout)
	b.eventBytes += n
	if b.eventBytes > MaxAnswerBytes {
		return 0, errEventTooLarge
	}
	return n, err
}

func (b *responseBody) drain() {
	b.idleTimer.Reset(drainTimeout)
	_, _ = io.Copy(io.Discard, b.Reader) // The answer is complete already.
}
