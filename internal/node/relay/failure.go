package relay

import (
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

// maxQuotedBytes bounds the provider's words in a message.
const maxQuotedBytes = 2 << 10

// cause is the kind of a failure. It decides what the relay does, and what advice the user gets.
type cause int

const (
	badRequest cause = iota
	badKey
	noCredit
	notFound
	untrusted
	overflow
	declined
	tooLarge
	rateLimit

	// The remaining causes are transient. A request is tried again as often as the model's retries allow.
	noConnection
	serverFault
	brokenAnswer
	emptyAnswer
)

// advice has a format for each cause, which takes the model's name.
var advice = map[cause]string{
	badRequest: "The provider of model %q has refused the request. " +
		"Check its api, maxTokens, input and compat in Settings against what it says",
	badKey: "The provider of model %q has refused the key. " +
		"Check its apiKey in Settings, which must be an API key and not a subscription's token",
	noCredit: "The account behind model %q has spent its credit or its quota. Add to that, and send another Turn",
	notFound: "Model %q is not served at that address. Check its id, baseURL and api in Settings",
	untrusted: "The node does not trust the certificate of model %q. " +
		"Check its baseURL in Settings, or give the node the authority in SSL_CERT_FILE",
	declined:     "Model %q has declined to answer. Word the prompt differently, or choose another model",
	tooLarge:     "The answer of model %q was too large. Check that its server honours maxTokens",
	rateLimit:    "The provider of model %q limits requests, or is overloaded. The Turn waits and tries again, until its timeout",
	noConnection: "Model %q could not be reached. Check that its server runs, and its baseURL in Settings",
	serverFault:  "The provider of model %q has a fault. Send another Turn later, or raise its retries in Settings",
	brokenAnswer: "The answer of model %q broke off. " +
		"Send another Turn, and if that recurs check its server, and its api in Settings",
	emptyAnswer: "Model %q has answered with no text and no call. Send another Turn, or choose another model",
}

// failure describes a request that has brought no good answer.
type failure struct {
	cause cause
	// status is the HTTP status of a refusal, and otherwise 0.
	status int
	// text is what the provider has said, or what went wrong.
	text       string
	retryAfter time.Duration
}

func failuref(cause cause, format string, args ...any) *failure {
	return &failure{cause: cause, text: fmt.Sprintf(format, args...)}
}

func (f *failure) transient() bool { return f.cause >= noConnection }

// forEngine returns the failure as an engine reports it.
func (f *failure) forEngine(model engine.Model, retry bool) *engine.RequestFailure {
	return &engine.RequestFailure{Reason: f.reason(), Message: f.message(model, retry), Retry: retry}
}

func (f *failure) reason() string {
	switch f.cause {
	case rateLimit:
		return reason.RateLimited
	case overflow:
		return reason.ContextOverflow
	case emptyAnswer:
		return reason.EmptyAnswer
	}
	return reason.ModelRequestFailed
}

// message has no advice for a transient failure that is retried, or for an overflow, since the Turn may still recover.
func (f *failure) message(model engine.Model, retry bool) string {
	quoted := clip.Middle(strings.TrimSpace(f.text), maxQuotedBytes)
	if f.status != 0 {
		quoted = fmt.Sprint(f.status, " ", quoted)
	}
	if (retry && f.transient()) || f.cause == overflow {
		return quoted
	}
	if f.retryAfter > 0 && f.cause == rateLimit {
		quoted += fmt.Sprintf(" (it asks for a pause of %s)", f.retryAfter.Round(time.Millisecond))
	}
	return fmt.Sprintf(advice[f.cause]+": %s", model.Name, quoted)
}

// adaptable reports whether an engine might adapt its request if it got the provider's own refusal.
func (f *failure) adaptable() bool {
	if f.status == 0 || (f.cause != badRequest && f.cause != notFound) {
		return false
	}
	return gjson.Valid(f.text) && gjson.Get(f.text, "error.message").Type == gjson.String
}

// withReference returns the body of an adaptable refusal, with the reference added to its message.
func (f *failure) withReference(reference string) []byte {
	message := gjson.Get(f.text, "error.message").Str
	return []byte(set(f.text, "error.message", message+" "+reference))
}
