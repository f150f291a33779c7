package relay

import (
	"bufio"
	"bytes"
	"cmp"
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

// drainPatience is how long the end of a response is awaited after its last event, to use its connection again.
const drainPatience = 50 * time.Millisecond

// event is one server-sent event.
type event struct {
	name string
	data []byte
}

// pass sends the provider's answer on to the engine, mended. It holds back the events that end the answer
// until it knows that the answer is good, since an engine would take them for a success.
func (r *Route) pass(ctx context.Context, source *watchedReader, request []byte, out *output) *failure {
	a := &answer{}
	reader, guard := r.dialect.newReader(r.Model, a), newKeyGuard(r.credentials)
	failed := r.readEvents(source, reader, func(next event) *failure {
		mended, pieces, failed := reader.read(next)
		if failed != nil || mended.data == nil {
			return failed
		}
		if guard.add(mended, pieces); a.ending == unfinished {
			out.send(guard.release())
		}
		return a.count(pieces, guard.heldBytes)
	})
	if errors.Is(context.Cause(ctx), errSilent) {
		failed = unreachable(errSilent)
	}
	closing := reader.end()
	if failed = cmp.Or(failed, a.verdict()); failed != nil {
		r.addUnreported(a.usage.Plus(a.uncounted(request)))
		failed.text = string(hide(r.Secrets, []byte(failed.text)))
		return failed
	}

	// The engine's next request, or the end of its span, may come before this handler returns.
	r.attempts.succeed()
	r.addUnreported(a.uncounted(request))
	for _, each := range closing {
		guard.add(each, nil)
	}
	out.send(guard.flush())
	source.drain()
	return nil
}

// readEvents returns after the last event, or at the first failure.
func (r *Route) readEvents(source *watchedReader, reader reader, take func(event) *failure) *failure {
	buffered := bufio.NewReader(source)
	if start, _ := buffered.Peek(1); bytes.ContainsAny(start, "{[<") {
		return r.readDocument(buffered, take)
	}
	// Some servers leave out the blank line after their last event.
	decoder := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(io.MultiReader(buffered, strings.NewReader("\n\n")))})
	for !reader.over() && decoder.Next() {
		source.sinceEvent = 0
		next := event{decoder.Event().Type, bytes.TrimSpace(decoder.Event().Data)}
		if len(next.data) == 0 || next.name == "ping" {
			continue
		}
		if failed := failureIn(next); failed != nil {
			return failed
		}
		if fills, ok := reader.(filler); ok {
			if failed := take(fills.before(next)); failed != nil {
				return failed
			}
		}
		if failed := take(next); failed != nil {
			return failed
		}
	}
	return readFailure(decoder.Err())
}

// readDocument takes a response that is not a stream: an error, a page, or a whole answer at once.
func (r *Route) readDocument(source io.Reader, take func(event) *failure) *failure {
	document, err := io.ReadAll(source)
	if err != nil {
		return readFailure(err)
	}
	whole := event{data: document}
	if !gjson.ValidBytes(document) {
		return failuref(notFound, "it has sent no stream of events, but %s", document)
	}
	if failed := failureIn(whole); failed != nil {
		return failed
	}
	if r.Model.API != engine.OpenAICompletions {
		return failuref(notFound, "it has sent no stream of events, but %s", document)
	}
	return take(whole)
}

// failureIn recognises the errors that all APIs can have within an answer.
func failureIn(e event) *failure {
	switch report := gjson.GetBytes(e.data, "error"); {
	case string(e.data) == doneMark:
		return nil
	case report.IsObject() || report.Type == gjson.String && report.Str != "":
		return judgeEvent(report)
	case e.name == "error" || gjson.GetBytes(e.data, "type").Str == "error" || gjson.GetBytes(e.data, "object").Str == "error":
		return judgeEvent(gjson.Result{Type: gjson.JSON, Raw: string(e.data)})
	case !gjson.ValidBytes(e.data):
		return failuref(brokenAnswer, "an event is not JSON: %s", e.data)
	}
	return nil
}

var errEventTooLarge = fmt.Errorf("an event is over %d MiB", MaxAnswerBytes>>20)

func readFailure(err error) *failure {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errEventTooLarge) || errors.Is(err, bufio.ErrTooLong):
		return failuref(tooLarge, "%v", errEventTooLarge)
	}
	return failuref(brokenAnswer, "%v", err)
}

// watchedReader is the body of a response. It puts off the timer of silence, and bounds one event.
type watchedReader struct {
	io.Reader
	silence    *time.Timer
	patience   time.Duration
	sinceEvent int
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	w.silence.Reset(w.patience)
	if w.sinceEvent += n; w.sinceEvent > MaxAnswerBytes {
		return 0, errEventTooLarge
	}
	return n, err
}

func (w *watchedReader) drain() {
	w.silence.Reset(drainPatience)
	_, _ = io.Copy(io.Discard, w.Reader) // The answer is whole already.
}

// output is the response to the engine. It has none of the provider's headers, which could hold the key.
type output struct {
	w       http.ResponseWriter
	dialect dialect
	begun   bool
}

func newOutput(w http.ResponseWriter, d dialect) *output { return &output{w: w, dialect: d} }

// send does not notice an engine that is gone. The request's context does.
func (o *output) send(all []event) {
	if len(all) == 0 {
		return
	}
	if !o.begun {
		o.w.Header().Set("Content-Type", "text/event-stream")
		o.begun = true
	}
	for _, e := range all {
		if e.name != "" {
			fmt.Fprintf(o.w, "event: %s\n", e.name)
		}
		fmt.Fprintf(o.w, "data: %s\n\n", bytes.Map(withoutLineBreaks, e.data))
	}
	_ = http.NewResponseController(o.w).Flush()
}

// withoutLineBreaks is for JSON, which has them only as space between its tokens.
func withoutLineBreaks(r rune) rune {
	if r == '\n' || r == '\r' {
		return -1
	}
	return r
}

// fail uses the status only if the answer has not begun.
func (o *output) fail(status int, message string) {
	if o.begun {
		o.send([]event{o.dialect.errorEvent(message)})
	} else {
		refuse(o.w, status, message)
	}
}
