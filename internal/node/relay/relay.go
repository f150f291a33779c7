// Package relay stands between an engine and its model's provider. The engine never gets the key, and
// whatever is peculiar to a provider is dealt with here, once for both engines: its dialect, its refusals
// and its rate limits.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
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
	// maxSilence gives a model on a small machine the time to read a long context.
	maxSilence time.Duration
}

// Start returns a Relay that reaches providers through the host's proxy, trusting the host's authorities.
func Start(ctx context.Context) (*Relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{
		address: listener.Addr().String(), transport: http.DefaultTransport.(*http.Transport).Clone(),
		firstDelay: time.Second, maxSilence: 10 * time.Minute,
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

// NewToken returns one that is void until it is opened.
func NewToken() string {
	return "sk-piloop-" + rand.Text() // Pi takes a key of another form for a subscription's.
}

// ProxiedModel returns the model as an agent is to see it: at the relay, with the token for a key.
func (r *Relay) ProxiedModel(model engine.Model, token string) engine.Model {
	// Pi knows a provider's quirks by finding its host anywhere in the URL.
	model.BaseURL, model.APIKey, model.Headers = "http://"+path.Join(r.address, url.PathEscape(model.Host)), token, nil
	return model
}

// ToolsURL takes the calls of the tools that the node agent runs.
func (r *Relay) ToolsURL() string { return "http://" + r.address + toolsPath }

func (r *Relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	header := request.Header
	token := cmp.Or(header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"), strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
	route, known := r.routes.Load(token)
	if !known {
		refuse(w, http.StatusUnauthorized, "piloop: this token is not that of a running Turn")
		return
	}
	route.(*Route).serve(w, request)
}

// queueKey makes one queue of all entries in Settings that have the same model and the same limit.
type queueKey struct {
	baseURL, id string
	limit       int
}

// queueOf returns nil for a model without maxConcurrent.
func (r *Relay) queueOf(model engine.Model) *semaphore.Weighted {
	if model.MaxConcurrent == 0 {
		return nil
	}
	key := queueKey{model.BaseURL, model.ID, model.MaxConcurrent}
	queue, _ := r.queues.LoadOrStore(key, semaphore.NewWeighted(int64(model.MaxConcurrent)))
	return queue.(*semaphore.Weighted)
}

type object = map[string]any

func encode(value any) []byte {
	document, _ := json.Marshal(value) // The relay builds only plain data.
	return document
}

func errorBody(message string) object {
	return object{"type": "error", "error": object{"type": "relay_error", "message": message}}
}

func refuse(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, encode(errorBody(message)))
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // If it fails, the engine is gone.
}
