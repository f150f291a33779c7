// Package client is how piloop's own programs use its API: they create Sessions, send Turns, fork, cancel, decide and follow.
// No other package builds a Session or a Turn.
//
// Import it as piloopclient, so that "client" always means controller-runtime's package.
package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/internal/client/kube"
)

const (
	// refusalTimeout is how long a stream or a watch waits for a server that is down or failing, as in a restart.
	refusalTimeout = 15 * time.Second
	// silenceTimeout is how long it waits for a server that cannot be reached, as while a laptop wakes and finds its network.
	silenceTimeout = 5 * time.Minute
	// maxAttemptTime is the most that one attempt counts for. If it seems to take longer, this machine has slept.
	maxAttemptTime = 10 * time.Second
	reconnectDelay = 200 * time.Millisecond
)

// Client reaches one API server. It has no cache and does not throttle itself.
type Client struct {
	client.WithWatch
	subresources rest.Interface
}

// New returns a Client for the server in the config.
func New(config *rest.Config) (*Client, error) {
	resources, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.NegotiatedSerializer = serializer.NewCodecFactory(kube.Scheme).WithoutConversion()
	subresources, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{WithWatch: resources, subresources: subresources}, nil
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// outage measures for how long a server has been away. Its zero value is for a server that has just been reached.
type outage struct {
	waited      time.Duration
	lastFailure time.Time
	refused     bool
}

// waitToReconnect pauses after a failed attempt to reach the server. It returns an error when it is time to give up.
func (o *outage) waitToReconnect(ctx context.Context, cause error) error {
	if ctx.Err() == nil && o.isTooLong(cause, time.Now()) {
		return fmt.Errorf("lost the server: %w", cause)
	}
	select {
	case <-time.After(reconnectDelay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *outage) isTooLong(cause error, now time.Time) bool {
	_, answered := errors.AsType[*apierrors.StatusError](cause)
	refused := answered || utilnet.IsConnectionRefused(cause)
	if o.lastFailure.IsZero() || refused != o.refused {
		*o = outage{lastFailure: now, refused: refused}
	}
	o.waited += min(now.Sub(o.lastFailure), maxAttemptTime)
	o.lastFailure = now
	if refused {
		return o.waited > refusalTimeout
	}
	return o.waited > silenceTimeout
}
