package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/text/redact"
)

const (
	maxRequestBytes = 128 << 20
	maxErrorBytes   = 1 << 20
)

var errSilent = errors.New("the provider has been silent for too long")

// droppedHeaders are not forwarded. They hold the Turn's token, or concern only the connection to the relay.
var droppedHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Accept-Encoding", "Upgrade", "Connection", "Keep-Alive"}

func (r *Route) serveModelRequest(w http.ResponseWriter, request *http.Request) {
	ctx := request.Context()
	out := &output{w: w, dialect: r.dialect}
	body, err := io.ReadAll(http.MaxBytesReader(w, request.Body, maxRequestBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		r.reportFailure(out, failuref(overflow, "the request is over %d MiB", maxRequestBytes>>20))
		return
	}
	if err != nil {
		out.fail(http.StatusForbidden, "piloop: "+err.Error())
		return
	}
	release, err := r.waitUntilAllowed(ctx)
	if err != nil {
		out.fail(http.StatusForbidden, "piloop: "+err.Error())
		return
	}
	defer release()

	failed := r.send(request, body, out)
	if failed == nil {
		return
	}
	if ctx.Err() != nil { // The engine or the Turn has given up, which says nothing about the provider.
		out.fail(http.StatusForbidden, "piloop: the request was given up")
		return
	}
	r.reportFailure(out, failed)
}

// waitUntilAllowed returns once the request is admitted, the delay after the last failure is over, and the model
// has room for one more request. The caller must call release when the request is over.
func (r *Route) waitUntilAllowed(ctx context.Context) (release func(), err error) {
	if err := r.Admit(ctx); err != nil {
		return nil, err
	}
	select {
	case <-time.After(r.retries.remainingDelay()):
	case <-ctx.Done():
	}
	if err := r.ctx.Err(); err != nil { // The Route's context ends a moment before the request's.
		return nil, err
	}
	if err := ctx.Err(); err != nil {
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

// send sends the request to the provider, and passes the answer on. After a refusal that it can repair, it sends again.
func (r *Route) send(request *http.Request, body []byte, out *output) *failure {
	ctx, cancel := context.WithCancelCause(request.Context())
	defer cancel(nil)
	idleTimer := time.AfterFunc(r.relay.idleTimeout, func() { cancel(errSilent) })
	defer idleTimer.Stop()

	body = r.prepare(body)
	for {
		response, err := r.relay.transport.RoundTrip(r.providerRequest(ctx, request, body))
		if err != nil {
			if cause := context.Cause(ctx); cause != nil {
				err = cause
			}
			return classifyConnectionError(err)
		}
		if response.StatusCode < http.StatusMultipleChoices {
			defer response.Body.Close()
			r.RateLimited("")
			source := &responseBody{Reader: response.Body, idleTimer: idleTimer, idleTimeout: r.relay.idleTimeout}
			return r.relayAnswer(ctx, source, body, out)
		}
		refusal := r.readRefusal(response)
		repaired, ok := r.tryRepair(body, refusal)
		if !ok {
			return refusal
		}
		body = repaired
	}
}

// providerRequest takes only the query from the engine's URL, so the engine cannot choose where the key goes.
func (r *Route) providerRequest(ctx context.Context, request *http.Request, body []byte) *http.Request {
	target := *r.endpoint
	target.RawQuery = strings.Trim(target.RawQuery+"&"+request.URL.RawQuery, "&")
	out, _ := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body)) // The URL has been parsed.
	out.Header = request.Header.Clone()
	for _, name := range droppedHeaders {
		out.Header.Del(name)
	}
	r.Model.Authorize(out.Header)
	return out
}

// readRefusal reads a response with an error status. Some providers echo the key in the body.
func (r *Route) readRefusal(response *http.Response) *failure {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status says enough without a body.
	stream := redact.Stream{Secrets: r.Secrets}
	text := stream.Push(string(body))
	if len(body) < maxErrorBytes { // A body that was cut may end in the beginning of a secret.
		text += stream.Flush()
	}
	if location := response.Header.Get("Location"); location != "" {
		text = "it redirects to " + r.Secrets.String(location)
	}
	refusal := classifyRefusal(response.StatusCode, string(redactDocument(r.Secrets, []byte(text))))
	refusal.retryAfter = cmp.Or(retryAfter(response.Header, time.Now()), refusal.retryAfter)
	if refusal.cause == serverFault && refusal.retryAfter > 0 {
		refusal.cause = rateLimit
	}
	return refusal
}

// reportFailure answers with the status and words that make the engine retry, compact or give up.
// The engine gets the details from Explain.
func (r *Route) reportFailure(out *output, failed *failure) {
	failed.text = r.Secrets.String(failed.text)
	decision, reference := r.retries.recordFailure(failed)
	if failed.cause == rateLimit {
		r.RateLimited(decision.Message)
	} else {
		r.RateLimited("")
	}

	switch {
	case decision.Retry:
		out.fail(http.StatusServiceUnavailable, "piloop: try your request again "+reference)
	case failed.cause == overflow:
		out.fail(http.StatusRequestEntityTooLarge, "piloop: the prompt is too long "+reference)
	case failed.adaptable() && r.retries.mayAdapt():
		writeJSON(out.w, failed.status, failed.withReference(reference))
	default:
		out.fail(http.StatusFailedDependency, "piloop: the request has failed "+reference)
	}
}
