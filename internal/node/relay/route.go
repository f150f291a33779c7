package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	maxRequestBytes = 128 << 20
	maxErrorBytes   = 1 << 20
	// minHeaderSecret keeps a header's value, such as a team's name, from being taken out of the model's code.
	minHeaderSecret = 16
)

// Options say where a token leads, and whom to tell of its requests.
type Options struct {
	Token string
	Model engine.Model
	// Secrets are kept out of the provider's errors.
	Secrets redact.Secrets
	// Tools, unless nil, takes the calls at ToolsURL.
	Tools http.Handler
	// Admit is called before each model request, and can hold it back or refuse it.
	Admit func(context.Context) error
	// RateLimited is called with the reason when requests begin to wait, and with nothing when they go on.
	RateLimited func(why string)
	// Notice is called with something that the user should know.
	Notice func(text string)
}

// Route leads the token of one Turn to one model.
type Route struct {
	Options
	relay    *Relay
	dialect  dialect
	endpoint *url.URL
	// credentials are kept out of the provider's answers too. Other secrets are the agent's to use.
	credentials redact.Secrets
	open        context.Context
	close       context.CancelFunc
	attempts    attempts

	mu      sync.Mutex
	repairs []repair
	// unreported is what has been spent that the engine will not learn of.
	unreported events.Usage
}

// Open makes the token valid until the context ends or the Route is closed. Its requests end then too.
func (r *Relay) Open(ctx context.Context, options Options) (*Route, error) {
	route := &Route{Options: options, relay: r, dialect: dialects[options.Model.API], credentials: credentialsOf(options)}
	route.attempts.begin(options.Model, r.firstDelay)
	var err error
	if route.endpoint, err = options.Model.URL(route.dialect.path(options.Model)); err != nil {
		return nil, err
	}
	route.open, route.close = context.WithCancel(ctx)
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

// Close makes the token void.
func (r *Route) Close() {
	r.relay.routes.Delete(r.Token)
	r.close()
}

// Explain implements engine.Node.
func (r *Route) Explain(errorText string) *engine.RequestFailure {
	return r.attempts.explain(errorText)
}

// TakeUnreportedUsage returns, once, the usage that the engine has not been told: that of answers which the relay
// has failed, and an estimate of what the provider has not counted.
func (r *Route) TakeUnreportedUsage() (usage events.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	usage, r.unreported = r.unreported, events.Usage{}
	return usage
}

func (r *Route) addUnreported(usage events.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unreported = r.unreported.Plus(usage)
}

// serve opens nothing but model requests and tools. The key may be good for more, such as files or billing.
func (r *Route) serve(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithCancel(request.Context())
	defer cancel()
	defer context.AfterFunc(r.open, cancel)()
	request = request.WithContext(ctx)

	switch posted := request.Method == http.MethodPost; {
	case posted && request.URL.Path == toolsPath && r.Tools != nil:
		r.Tools.ServeHTTP(w, request)
	case posted && strings.HasSuffix(request.URL.Path, r.dialect.action):
		r.relayRequest(w, request)
	default:
		refuse(w, http.StatusForbidden, "piloop: this token is good for model requests only")
	}
}

func (r *Route) relayRequest(w http.ResponseWriter, request *http.Request) {
	ctx := request.Context()
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		r.fail(newOutput(w, r.dialect), &failure{cause: overflow, text: fmt.Sprintf("the request is over %d MiB", maxRequestBytes>>20)})
		return
	}
	release := func() {}
	if err == nil {
		release, err = r.awaitTurn(ctx)
	}
	if err != nil {
		refuse(w, http.StatusForbidden, "piloop: "+err.Error())
		return
	}
	defer release()

	out := newOutput(w, r.dialect)
	switch failed := r.exchange(request, body, out); {
	case failed == nil:
	case ctx.Err() != nil: // The engine or the Turn has given up, which says nothing about the provider.
		out.fail(http.StatusForbidden, "piloop: the request was given up")
	default:
		r.fail(out, failed)
	}
}

// awaitTurn returns once the request is admitted, the provider has been left alone for long enough, and the
// model has room for one more request.
func (r *Route) awaitTurn(ctx context.Context) (release func(), err error) {
	if err := r.Admit(ctx); err != nil {
		return nil, err
	}
	select {
	case <-time.After(r.attempts.pause()):
	case <-ctx.Done():
	}
	if err := cmp.Or(r.open.Err(), ctx.Err()); err != nil { // The first is known a moment before the second.
		return nil, err
	}

	queue := r.relay.queueOf(r.Model)
	if queue == nil {
		return func() {}, nil
	}
	if !queue.TryAcquire(1) {
		r.RateLimited(fmt.Sprintf("Model %q has as many requests in flight on this node as its maxConcurrent (%d) allows. "+
			"The Turn goes on when one ends.", r.Model.Name, r.Model.MaxConcurrent))
		defer r.RateLimited("")
		if err := queue.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	return func() { queue.Release(1) }, nil
}

var errSilent = errors.New("the provider has been silent for too long")

// exchange sends the request, and again as often as a refusal shows how to repair it. It passes the answer on.
func (r *Route) exchange(request *http.Request, body []byte, out *output) *failure {
	ctx, cancel := context.WithCancelCause(request.Context())
	defer cancel(nil)
	silence := time.AfterFunc(r.relay.maxSilence, func() { cancel(errSilent) })
	defer silence.Stop()

	for body = r.prepare(body); ; {
		response, err := r.relay.transport.RoundTrip(r.forward(ctx, request, body))
		if err != nil {
			return unreachable(cmp.Or(context.Cause(ctx), err))
		}
		if response.StatusCode < http.StatusMultipleChoices {
			defer response.Body.Close()
			r.RateLimited("")
			source := &watchedReader{Reader: response.Body, silence: silence, patience: r.relay.maxSilence}
			return r.pass(ctx, source, body, out)
		}
		refusal := r.refusalIn(response)
		if body = r.repaired(body, refusal); body == nil {
			return refusal
		}
	}
}

// forward takes nothing of the destination from the engine's request but its query.
func (r *Route) forward(ctx context.Context, request *http.Request, body []byte) *http.Request {
	target := *r.endpoint
	target.RawQuery = strings.Trim(target.RawQuery+"&"+request.URL.RawQuery, "&")
	out, _ := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body)) // It is a URL already.
	out.Header = request.Header.Clone()
	for _, name := range []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Accept-Encoding", "Upgrade", "Connection", "Keep-Alive"} {
		out.Header.Del(name)
	}
	r.Model.Authorize(out.Header)
	return out
}

// refusalIn reads a response that is no answer. Some providers echo the key in it.
func (r *Route) refusalIn(response *http.Response) *failure {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status says enough without it.
	stream := redact.Stream{Secrets: r.Secrets}
	text := stream.Push(string(body))
	if len(body) < maxErrorBytes {
		text += stream.Flush()
	}
	if location := response.Header.Get("Location"); location != "" {
		text = "it redirects to " + r.Secrets.String(location)
	}
	refusal := judge(response.StatusCode, string(hide(r.Secrets, []byte(text))))
	refusal.retryAfter = cmp.Or(retryAfter(response.Header, time.Now()), refusal.retryAfter)
	if refusal.cause == serverFault && refusal.retryAfter > 0 {
		refusal.cause = rateLimit
	}
	return refusal
}

// fail tells the engine what to do next, in words that it acts on. The rest it gets from Explain.
func (r *Route) fail(out *output, failed *failure) {
	failed.text = r.Secrets.String(failed.text)
	verdict, reference := r.attempts.fail(failed)
	if failed.cause == rateLimit {
		r.RateLimited(verdict.Message)
	} else {
		r.RateLimited("")
	}

	switch annotated := failed.annotated(reference); {
	case verdict.Retry:
		out.fail(http.StatusServiceUnavailable, "piloop: try your request again "+reference)
	case failed.cause == overflow:
		out.fail(http.StatusRequestEntityTooLarge, "piloop: the prompt is too long "+reference)
	case annotated != nil && r.attempts.mayAdapt():
		writeJSON(out.w, failed.status, annotated)
	default:
		out.fail(http.StatusFailedDependency, "piloop: the request has failed "+reference)
	}
}
