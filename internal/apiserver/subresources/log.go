package subresources

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

const (
	defaultPageEvents = 1000
	// A page ends early at this size, so that a client can hold it whole.
	maxPageBytes = 8 << 20

	writeBufferBytes = 32 << 10
	// keepAliveInterval is below the idle timeouts of common proxies.
	keepAliveInterval = 20 * time.Second
)

// logRequest is what a client asks of the log.
type logRequest struct {
	after, limit, tail int64
	follow, stream     bool
}

func parseLogRequest(r *http.Request) (logRequest, error) {
	var request logRequest
	var err error
	params := r.URL.Query()
	request.after, err = parseNumber("after", cmp.Or(params.Get("after"), "0"), 0, math.MaxInt64)
	if err != nil {
		return logRequest{}, err
	}
	request.limit, err = parseNumber("limit", cmp.Or(params.Get("limit"), strconv.Itoa(defaultPageEvents)), 1, v1alpha1.MaxPageEvents)
	if err != nil {
		return logRequest{}, err
	}
	if text := params.Get("tail"); text != "" {
		request.tail, err = parseNumber("tail", text, 1, math.MaxInt64)
		if err != nil {
			return logRequest{}, err
		}
	}
	// A reconnecting EventSource repeats its first URL, so its header overrides both after and tail.
	if text := r.Header.Get("Last-Event-ID"); text != "" {
		request.tail = 0
		request.after, err = parseNumber("Last-Event-ID", text, 0, math.MaxInt64)
		if err != nil {
			return logRequest{}, err
		}
	}
	request.follow, err = parseFlag("follow", params.Get("follow"))
	if err != nil {
		return logRequest{}, err
	}
	request.stream, err = parseFlag("stream", params.Get("stream"))
	return request, err
}

func (n node) log(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	request, err := parseLogRequest(r)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	query := events.Query{Session: session.ID(), After: request.after, Turn: r.URL.Query().Get("turn")}
	if err := n.checkNotLost(r.Context(), query); err != nil {
		return err
	}
	if request.tail > 0 {
		head, err := n.events.Head(r.Context(), session.ID())
		if err != nil {
			return err
		}
		query.After = max(query.After, head-request.tail)
	}
	switch {
	case request.follow:
		n.follow(w, r, query)
		return nil
	case request.stream:
		return n.stream(w, r, query)
	}
	return n.page(w, r, query, int(request.limit))
}

// checkNotLost keeps an empty answer from passing for the truth.
func (n node) checkNotLost(ctx context.Context, query events.Query) error {
	if err := n.checkEvents(query.Session); err != nil {
		return apierrors.NewResourceExpired(problem.Message(err))
	}
	if query.Turn == "" {
		return nil
	}
	loss, err := n.events.Loss(ctx, query.Session)
	if err != nil || query.After >= loss.Seq || !slices.Contains(loss.Turns, query.Turn) {
		return err
	}
	if kept, err := n.events.TurnNamed(ctx, query.Session, query.Turn); err != nil || kept != nil {
		return err
	}
	return apierrors.NewResourceExpired("the Turn's events were lost when the node's log was restored from an older back-up")
}

func parseFlag(name, text string) (bool, error) {
	set, err := strconv.ParseBool(cmp.Or(text, "false"))
	if err != nil {
		return false, errors.New(name + " must be true or false")
	}
	return set, nil
}

func parseNumber(name, text string, least, most int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil || n < least:
		return 0, fmt.Errorf("%s must be a whole number, %d or more, not %q", name, least, text)
	case n > most:
		return 0, fmt.Errorf("%s must be %d or less; follow next_page for the rest", name, most)
	}
	return n, nil
}

// buffered is streamTo for a body that is written in small pieces.
func buffered(w http.ResponseWriter, contentType string, write func(*bufio.Writer) error) error {
	return streamTo(w, contentType, func(body io.Writer) error {
		out := bufio.NewWriterSize(body, writeBufferBytes)
		if err := write(out); err != nil {
			return err
		}
		return out.Flush() // It reports the failure of any earlier write too.
	})
}

func (n node) page(w http.ResponseWriter, r *http.Request, query events.Query, limit int) error {
	return buffered(w, "application/json", func(out *bufio.Writer) error {
		_, _ = out.WriteString(`{"data":[`)
		var count, size int
		var last int64
		next := "null"
		for record, err := range n.events.Read(r.Context(), query) {
			if err != nil {
				return err
			}
			if count == limit || size > maxPageBytes {
				next = fmt.Sprintf(`"%d"`, last)
				break
			}
			if count > 0 {
				_ = out.WriteByte(',')
			}
			_, _ = out.Write(record.JSON)
			count++
			size += len(record.JSON)
			last = record.Seq
		}
		_, err := fmt.Fprintf(out, `],"next_page":%s}`+"\n", next)
		return err
	})
}

// stream sends what is stored as server-sent events, and ends.
func (n node) stream(w http.ResponseWriter, r *http.Request, query events.Query) error {
	return buffered(w, "text/event-stream", func(out *bufio.Writer) error {
		for record, err := range n.events.Read(r.Context(), query) {
			if err != nil {
				return err
			}
			if err := writeEvent(out, record); err != nil {
				return err
			}
		}
		return nil
	})
}

// follow sends server-sent events until the client leaves, the Session is deleted or the log
// closes. It reports no error, because the client resumes after any failure.
func (n node) follow(w http.ResponseWriter, r *http.Request, query events.Query) {
	subscription := n.events.Subscribe(query)
	defer subscription.Close()
	keepAlive := time.NewTicker(keepAliveInterval)
	defer keepAlive.Stop()

	w.Header().Set("Content-Type", "text/event-stream")
	out := bufio.NewWriterSize(w, writeBufferBytes)
	defer out.Flush()
	for out.Flush() == nil && http.NewResponseController(w).Flush() == nil {
		select {
		case <-r.Context().Done():
			return
		case <-keepAlive.C:
			_, _ = io.WriteString(out, ":\n\n") // The next Flush reports a failure.
		case <-subscription.Ready():
			for record, err := range subscription.Next(r.Context()) {
				if err != nil || writeEvent(out, record) != nil {
					return
				}
			}
		}
	}
}

// writeEvent gives a live event no id, so that a client resumes from the last stored one.
func writeEvent(out *bufio.Writer, record events.Record) error {
	frame := out.AvailableBuffer() // This avoids an allocation for each event.
	if record.Seq != 0 {
		frame = append(frame, "id: "...)
		frame = strconv.AppendInt(frame, record.Seq, 10)
		frame = append(frame, '\n')
	}
	frame = append(frame, "event: "...)
	frame = append(frame, record.Type...)
	frame = append(frame, "\ndata: "...)
	frame = append(frame, record.JSON...)
	frame = append(frame, "\n\n"...)
	_, err := out.Write(frame)
	return err
}
