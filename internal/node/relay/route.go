package relay

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// minHeaderSecret keeps a short header value, such as a team's name, from being redacted in the code that a model writes.
const minHeaderSecret = 16

// Options say which model a token leads to, and how its Turn hears of the requests.
type Options struct {
	Token string
	Model engine.Model
	// Secrets are kept out of the provider's errors.
	Secrets redact.Secrets
	// Tools, unless nil, handles the calls at ToolsURL.
	Tools http.Handler
	// Admit is called before each model request, and can delay or refuse it.
	Admit func(context.Context) error
	// RateLimited is called with a message when requests begin to wait, and with an empty string when they go on.
	RateLimited func(message string)
	// Notice is called with something that the user should know.
	Notice func(text string)
}

// Route passes the requests that have one Turn's token to one model.
type Route struct {
	Options
	relay    *Relay
	dialect  dialect
	endpoint *url.URL
	// credentials are kept out of the provider's answers too. The other secrets stay there, since the agent may use them.
	credentials redact.Secrets
	retries     *retryPolicy
	// ctx ends when the Route is closed.
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	repairs []*repair
	// unreported is usage that the engine will not hear of.
	unreported events.Usage
	// answered is the usage that good answers have stated, whoever has asked for them.
	answered events.Usage
}

// Open makes the token valid until the context ends or the Route is closed. Requests in flight end then too.
func (r *Relay) Open(ctx context.Context, options Options) (*Route, error) {
	dialect := dialects[options.Model.API]
	endpoint, err := options.Model.URL(dialect.path(options.Model))
	if err != nil {
		return nil, err
	}
	route := &Route{
		Options:     options,
		relay:       r,
		dialect:     dialect,
		endpoint:    endpoint,
		credentials: credentialsOf(options),
		retries:     newRetryPolicy(options.Model, r.firstDelay),
	}
	route.ctx, route.cancel = context.WithCancel(ctx)
	r.routes.Store(options.Token, route)
	return route, nil
}

func credentialsOf(options Options) redact.Secrets {
	values := []string{options.Model.APIKey}
	for _, header := range options.Model.Headers {
		for word := range strings.FieldsSeq(header) {
			if len(word) >= minHeaderSecret && options.Secrets.In(word) {
				values = append(values, word)
			}
		}
	}
	return redact.New(values...)
}

// Close makes the token invalid.
func (r *Route) Close() {
	r.relay.routes.Delete(r.Token)
	r.cancel()
}

// Explain implements engine.Node.
func (r *Route) Explain(errorText string) *engine.RequestFailure {
	return r.retries.lookUp(errorText)
}

// TakeUnreportedUsage returns and resets the usage that the engine has not heard of. That is the usage of answers
// which the relay has rejected, and an estimate of what the provider has not counted.
func (r *Route) TakeUnreportedUsage() events.Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	usage := r.unreported
	r.unreported = events.Usage{}
	return usage
}

func (r *Route) addUnreportedUsage(usage events.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unreported = r.unreported.Plus(usage)
}

// AnsweredUsage returns the usage that all good answers have stated.
func (r *Route) AnsweredUsage() events.Usage {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answered
}

func (r *Route) addAnsweredUsage(usage events.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered = r.answered.Plus(usage)
}

// serve allows only model requests and tool calls. The key may be valid for more, such as files or billing.
func (r *Route) serve(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	stopWatching := context.AfterFunc(r.ctx, cancel)
	defer stopWatching()
	request = request.WithContext(ctx)

	isPost := request.Method == http.MethodPost
	switch {
	case isPost && request.URL.Path == toolsPath && r.Tools != nil:
		r.Tools.ServeHTTP(w, request)
	case isPost && strings.HasSuffix(request.URL.Path, r.dialect.pathSuffix):
		r.serveModelRequest(w, request)
	default:
		writeError(w, http.StatusForbidden, "piloop: this token is good for model requests only")
	}
}
