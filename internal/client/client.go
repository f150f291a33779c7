// Package client is how piloop's own programs use its API: they create Sessions, send Turns, fork, cancel, decide and follow.
// No other package builds a Session or a Turn.
//
// Import it as piloopclient, so that "client" always means controller-runtime's package.
package client

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/internal/client/kube"
)

const (
	// outageTimeout is how long a stream or a watch waits for a server that has gone away, as in a restart.
	outageTimeout  = 15 * time.Second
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

// waitToReconnect pauses before the next attempt to reach a server that was last reached at lastSeen.
// It returns an error when it is time to give up.
func waitToReconnect(ctx context.Context, lastSeen time.Time, cause error) error {
	if ctx.Err() == nil && time.Since(lastSeen) > outageTimeout {
		return fmt.Errorf("lost the server: %w", cause)
	}
	select {
	case <-time.After(reconnectDelay):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
