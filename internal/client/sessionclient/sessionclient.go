// Package sessionclient reaches a Session's subresources, above all its log, through the Kubernetes API.
package sessionclient

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/pkg/events"
)

const (
	readBufferBytes = 64 << 10
	reconnectDelay  = 200 * time.Millisecond
	// Patience is how long a stream waits for a server that has gone away.
	Patience = 15 * time.Second
)

// Client reads logs, and carries work to and from Sessions.
type Client struct{ api rest.Interface }

// New returns a Client for the server in the config.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.NegotiatedSerializer = -1, serializer.NewCodecFactory(kube.Scheme).WithoutConversion()
	api, err := rest.UnversionedRESTClientFor(config)
	return &Client{api}, err
}

// Query selects events.
type Query struct {
	Session types.NamespacedName
	After   int64
	Turn    string
	// Tail, if set, keeps Read to so many of the Session's last events.
	Tail int64
}

// Request begins a request for any of a Session's subresources.
func (c *Client) Request(method string, session types.NamespacedName, subresource string) *rest.Request {
	if subresource != "log" {
		subresource = v1alpha1.ProxySubresource + "/" + subresource
	}
	return c.api.Verb(method).AbsPath(v1alpha1.SubresourcePath(session.Namespace, session.Name, subresource))
}

func (c *Client) request(query Query) *rest.Request {
	return c.Request("GET", query.Session, "log").Param("after", strconv.FormatInt(query.After, 10)).Param("turn", query.Turn)
}

// Read yields the stored events.
func (c *Client) Read(ctx context.Context, query Query) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		request := c.request(query).Param("stream", "true")
		if query.Tail > 0 {
			request.Param("tail", strconv.FormatInt(query.Tail, 10))
		}
		stream, err := request.Stream(ctx)
		if err == nil {
			defer stream.Close()
			err = readEvents(stream, func(record events.Record) bool { return yield(record, nil) })
		}
		if err != nil && !errors.Is(err, io.EOF) {
			yield(events.Record{}, err)
		}
	}
}

// Follow yields stored and live events as they come. It resumes a broken stream where it broke, and
// gives up when the Session is gone or the server has been for longer than Patience.
func (c *Client) Follow(ctx context.Context, query Query) iter.Seq2[events.Record, error] {
	return func(yield func(events.Record, error) bool) {
		for lastSeen := time.Now(); ; {
			stream, err := c.request(query).Param("follow", "true").Stream(ctx)
			switch {
			case err == nil:
				ended := readEvents(stream, func(record events.Record) bool {
					query.After = max(query.After, record.Seq)
					return yield(record, nil)
				})
				if _ = stream.Close(); ended == nil {
					return
				}
				lastSeen = time.Now()
			case refused(err):
				yield(events.Record{}, err)
				return
			case time.Since(lastSeen) > Patience:
				yield(events.Record{}, fmt.Errorf("lost the server: %w", err))
				return
			}
			select {
			case <-time.After(reconnectDelay):
			case <-ctx.Done():
				yield(events.Record{}, context.Cause(ctx))
				return
			}
		}
	}
}

// refused tells the server's answer from its absence. One that is starting knows no log yet, and
// says so without naming a Session.
func refused(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	if apierrors.IsNotFound(err) {
		return status.ErrStatus.Details != nil && status.ErrStatus.Details.Name != ""
	}
	return answered && status.ErrStatus.Code < 500 && !apierrors.IsTooManyRequests(err)
}

// readEvents passes on whole events until no more are wanted, or returns how the stream has ended.
func readEvents(stream io.Reader, yield func(events.Record) bool) error {
	lines := bufio.NewReaderSize(stream, readBufferBytes)
	var record events.Record
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return err
		}
		switch field, value, _ := bytes.Cut(line[:len(line)-1], []byte(": ")); string(field) {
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
