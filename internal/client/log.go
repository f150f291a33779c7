package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
)

const readBufferBytes = 64 << 10

// Query selects events of a Session.
type Query struct {
	Session client.ObjectKey
	// After leaves out the events up to and including this seq.
	After int64
	// Turn, if set, leaves out the events of Turns with other names.
	Turn string
	// Tail, if set, limits Read to so many of the Session's last events.
	Tail int64
}

// EventsOf selects the events of a Turn that has started. It starts at the Turn's own first event,
// because an earlier Turn may have had the same name.
func EventsOf(turn *v1alpha1.Turn) Query {
	return Query{Session: turn.SessionKey(), After: turn.Status.FirstSeq - 1, Turn: cmp.Or(turn.Status.Steered, turn.Name)}
}

func (c *Client) logRequest(query Query) *rest.Request {
	return c.Request(http.MethodGet, query.Session, "log").Param("after", strconv.FormatInt(query.After, 10)).Param("turn", query.Turn)
}

// Read yields the stored events.
func (c *Client) Read(ctx context.Context, query Query) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		request := c.logRequest(query).Param("stream", "true")
		if query.Tail > 0 {
			request.Param("tail", strconv.FormatInt(query.Tail, 10))
		}
		stream, err := request.Stream(ctx)
		if err != nil {
			yield(events.Record{}, err)
			return
		}
		err = readEvents(stream, func(record events.Record) bool { return yield(record, nil) })
		if err != nil && !errors.Is(err, io.EOF) {
			yield(events.Record{}, err)
		}
	}
}

// Follow yields stored and live events as they come. It resumes a broken stream where it broke.
// It gives up when the Session is gone, or when the server has been away for too long.
func (c *Client) Follow(ctx context.Context, query Query) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		err := c.follow(ctx, query, func(record events.Record) bool { return yield(record, nil) })
		if err != nil {
			yield(events.Record{}, err)
		}
	}
}

// follow returns nil once yield has returned false.
func (c *Client) follow(ctx context.Context, query Query, yield func(events.Record) bool) error {
	var away outage
	for {
		stream, err := c.logRequest(query).Param("follow", "true").Stream(ctx)
		if isFinalAnswer(err) {
			return err
		}
		if err == nil {
			err = readEvents(stream, func(record events.Record) bool {
				query.After = max(query.After, record.Seq)
				return yield(record)
			})
			if err == nil {
				return nil
			}
			away = outage{}
		}
		if err := away.waitToReconnect(ctx, err); err != nil {
			return err
		}
	}
}

// isFinalAnswer reports whether the server has refused the request, as opposed to being away or overloaded.
// A server that is still starting answers 404 too, but without naming a Session.
func isFinalAnswer(err error) bool {
	answer, answered := errors.AsType[*apierrors.StatusError](err)
	if !answered {
		return false
	}
	status := answer.ErrStatus
	if apierrors.IsNotFound(err) {
		return status.Details != nil && status.Details.Name != ""
	}
	return status.Code < http.StatusInternalServerError && !apierrors.IsTooManyRequests(err)
}

// readEvents parses server-sent events, and closes the stream. It returns nil once yield has returned false,
// and otherwise the error that ended the stream. An event that was cut off is dropped.
func readEvents(stream io.ReadCloser, yield func(events.Record) bool) error {
	defer stream.Close()
	lines := bufio.NewReaderSize(stream, readBufferBytes)
	var record events.Record
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return err
		}
		field, value, _ := bytes.Cut(line[:len(line)-1], []byte(": "))
		switch string(field) {
		case "id":
			record.Seq, _ = strconv.ParseInt(string(value), 10, 64) // The server writes only numbers.
		case "event":
			record.Type = events.Type(value)
		case "data":
			record.JSON = value
		case "":
			if record.JSON != nil && !yield(record) {
				return nil
			}
			record = events.Record{}
		}
	}
}
