package subresources

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/piloop/piloop/api/v1alpha1"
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

func (n node) log(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	params := r.URL.Query()
	after, afterErr := number("after", params.Get("after"), 0, 0, math.MaxInt64)
	// A reconnecting EventSource repeats its first URL, so its header wins.
	after, resumeErr := number("Last-Event-ID", r.Header.Get("Last-Event-ID"), after, 0, math.MaxInt64)
	limit, limitErr := number("limit", params.Get("limit"), defaultPageEvents, 1, v1alpha1.MaxPageEvents)
	tail, tailErr := number("tail", params.Get("tail"), 0, 1, math.MaxInt64)
	follow, followErr := flag("follow", params.Get("follow"))
	whole, wholeErr := flag("stream", params.Get("stream"))
	if err := cmp.Or(afterErr, resumeErr, limitErr, tailErr, followErr, wholeErr); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}

	if tail > 0 && r.Header.Get("Last-Event-ID") == "" {
		head, err := n.events.Head(r.Context(), session.ID())
		if after = max(after, head-tail); err != nil {
			return err
		}
	}

	query := events.Query{Session: session.ID(), After: after, Turn: params.Get("turn")}
	switch {
	case follow:
		n.follow(w, r, query)
		return nil
	case whole:
		return n.stream(w, r, query)
	}
	return n.page(w, r, query, int(limit))
}

func flag(name, text string) (bool, error) {
	set, err := strconv.ParseBool(cmp.Or(text, "false"))
	if err != nil {
		return false, errors.New(name + " must be true or false")
	}
	return set, nil
}

func number(name, text string, unset, least, most int64) (int64, error) {
	if text == "" {
		return unset, nil
	}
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
		count, size, last, next := 0, 0, int64(0), "null"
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
			count, size, last = count+1, size+len(record.JSON), record.Seq
		}
		_, err := fmt.Fprintf(out, `],"next_page":%s}`+"\n", next)
		return err
	})
}

// stream sends what is stored as server-sent events, and ends.
func (n node) stream(w http.ResponseWriter, r *http.Request, query events.Query) error {
	return buffered(w, "text/event-stream", func(out *bufio.Writer) error {
		for record, err := range n.events.Read(r.Context(), query) {
			if err == nil {
				err = writeEvent(out, record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// follow sends server-sent events until the client leaves, the Session is deleted or the log
// closes. After any other failure too, the client's cure is to resume.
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
	frame := out.AvailableBuffer()
	if record.Seq != 0 {
		frame = append(strconv.AppendInt(append(frame, "id: "...), record.Seq, 10), '\n')
	}
	frame = append(append(append(frame, "event: "...), record.Type...), "\ndata: "...)
	_, err := out.Write(append(append(frame, record.JSON...), "\n\n"...))
	return err
}
