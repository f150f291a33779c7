// Package relay stands between an engine and its model's provider. The engine never gets the key.
// A provider's dialect, refusals and rate limits are handled here, once for both engines.
//
// A request passes through route.go (the token), request.go (waiting and sending), repair.go (changes that the provider
// needs) and stream.go (the answer). A failure goes through classify.go and retry.go.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/piloop/piloop/pkg/engine"
)

const toolsPath = "/tools"

// Relay listens on loopback.
type Relay struct {
	server    *http.Server
	address   string
	transport *http.Transport
	routes    sync.Map // From token to *Route.
	queues    sync.Map // From queueKey to *semaphore.Weighted.

	// firstDelay comes after a first failure, and doubles with each further one.
	firstDelay time.Duration
	// idleTimeout is how long a provider may be silent. A model on a small machine takes minutes to read a long context.
	idleTimeout time.Duration
}

// Start returns a Relay that reaches providers through the host's proxy, trusting the host's authorities.
func Start(ctx context.Context) (*Relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{
		address:     listener.Addr().String(),
		transport:   http.DefaultTransport.(*http.Transport).Clone(),
		firstDelay:  time.Second,
		idleTimeout: 10 * time.Minute,
	}
	r.transport.MaxIdleConnsPerHost = 64
	r.server = &http.Server{Handler: r, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = r.server.Serve(listener) }() // It returns when closed.
	return r, nil
}

// Close ends all requests.
func (r *Relay) Close() error {
	r.transport.CloseIdleConnections()
	return r.server.Close()
}

// NewToken returns a token that is invalid until a Route is opened for it.
func NewToken() string {
	return "sk-piloop-" + rand.Text() // Pi would treat a key of another form as a subscription's token.
}

// ProxiedModel returns the model as an engine should see it: at the relay, with the token as its key.
func (r *Relay) ProxiedModel(model engine.Model, token string) engine.Model {
	// Pi recognises a provider's quirks by finding its host anywhere in the URL.
	model.BaseURL = "http://" + path.Join(r.address, url.PathEscape(model.Host))
	model.APIKey = token
	model.Headers = nil
	return model
}

// ToolsURL takes the calls of the tools that the node agent runs.
func (r *Relay) ToolsURL() string { return "http://" + r.address + toolsPath }

func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	header := request.Header
	token := cmp.Or(header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"), strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
	route, known := r.routes.Load(token)
	if !known {
		writeError(w, http.StatusUnauthorized, "piloop: this token is not that of a running Turn")
		return
	}
	route.(*Route).serve(w, request)
}

// queueKey lets the entries in Settings share a queue if they have the same model and the same limit.
type queueKey struct {
	baseURL, id string
	limit       int
}

// queueOf returns nil for a model without maxConcurrent.
func (r *Relay) queueOf(model engine.Model) *semaphore.Weighted {
	if model.MaxConcurrent == 0 {
		return nil
	}
	key := queueKey{baseURL: model.BaseURL, id: model.ID, limit: model.MaxConcurrent}
	queue, _ := r.queues.LoadOrStore(key, semaphore.NewWeighted(int64(model.MaxConcurrent)))
	return queue.(*semaphore.Weighted)
}
