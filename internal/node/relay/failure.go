package relay

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

// maxQuotedBytes bounds the provider's words in a message.
const maxQuotedBytes = 2 << 10

// cause is the kind of a failure, which decides what is done about it and what the user is advised.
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

	// These may pass by themselves, and are tried again as often as the model's retries say.
	noConnection
	serverFault
	brokenAnswer
	emptyAnswer
)

// advice has the model's name for its verb.
var advice = map[cause]string{
	badRequest:   "The provider of model %q has refused the request. Check its api, maxTokens, input and compat in Settings against what it says",
	badKey:       "The provider of model %q has refused the key. Check its apiKey in Settings, which must be an API key and not a subscription's token",
	noCredit:     "The account behind model %q has spent its credit or its quota. Add to that, and send another Turn",
	notFound:     "Model %q is not served at that address. Check its id, baseURL and api in Settings",
	untrusted:    "The node does not trust the certificate of model %q. Check its baseURL in Settings, or give the node the authority in SSL_CERT_FILE",
	declined:     "Model %q has declined to answer. Word the prompt differently, or choose another model",
	tooLarge:     "The answer of model %q was too large. Check that its server honours maxTokens",
	rateLimit:    "The provider of model %q limits requests, or is overloaded. The Turn waits and tries again, until its timeout",
	noConnection: "Model %q could not be reached. Check that its server runs, and its baseURL in Settings",
	serverFault:  "The provider of model %q has a fault. Send another Turn later, or raise its retries in Settings",
	brokenAnswer: "The answer of model %q broke off. Send another Turn, and if that recurs check its server, and its api in Settings",
	emptyAnswer:  "Model %q has answered with no text and no call. Send another Turn, or choose another model",
}

// failure is a request that has brought no good answer.
type failure struct {
	cause cause
	// status is that of a refusal, and else 0. text is what the provider has said, or what went wrong.
	status     int
	text       string
	retryAfter time.Duration
}

func failuref(cause cause, format string, args ...any) *failure {
	return &failure{cause: cause, text: fmt.Sprintf(format, args...)}
}

func (f *failure) passing() bool { return f.cause >= noConnection }

// describe gives no advice on a failure that may yet pass, nor on an overflow, which the engine may yet mend.
func (f *failure) describe(model engine.Model, retried bool) *engine.Error {
	code, quoted := reason.ModelRequestFailed, clip.Middle(strings.TrimSpace(f.text), maxQuotedBytes)
	switch f.cause {
	case rateLimit:
		code = reason.RateLimited
	case overflow:
		code = reason.ContextOverflow
	case emptyAnswer:
		code = reason.EmptyAnswer
	}
	if f.status != 0 {
		quoted = fmt.Sprint(f.status, " ", quoted)
	}
	if retried && f.passing() || f.cause == overflow {
		return &engine.Error{Reason: code, Message: quoted}
	}
	if f.retryAfter > 0 && f.cause == rateLimit {
		quoted += fmt.Sprintf(" (it asks for a pause of %s)", f.retryAfter.Round(time.Millisecond))
	}
	return engine.Errorf(code, advice[f.cause]+": %s", model.Name, quoted)
}

// annotated returns the provider's own refusal with a reference added, if an engine might adapt its request to it.
func (f *failure) annotated(reference string) []byte {
	message := gjson.Get(f.text, "error.message")
	if f.status == 0 || f.cause != badRequest && f.cause != notFound || message.Type != gjson.String || !gjson.Valid(f.text) {
		return nil
	}
	body, _ := sjson.SetBytes([]byte(f.text), "error.message", message.Str+" "+reference) // It has that field.
	return body
}

func unreachable(err error) *failure {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failuref(untrusted, "%v", err)
	}
	return failuref(noConnection, "%v", err)
}

// Providers tell causes apart only in words.
var (
	// creditWords leave out "quota" and "billing" alone, with which Google words a limit that passes in a minute.
	creditWords = words(`insufficient[_ ](quota|credit|balance|funds)`, `credit balance`, `credits? (are|is) (depleted|exhausted)`, `out of (credit|budget)`,
		`more credits`, `billing[_ ](hard[_ ]limit|not[_ ]active)`, `spend(ing)?[_ ](limit|cap)`, `specified (\w+ )?API usage limits`,
		`monthly usage limit`, `budget (has been )?exceeded`, `exceeded_current_quota`, `limit: 0\b`)
	// neverFitsWords are of a request that is by itself over a limit for each minute.
	neverFitsWords = words(`request too large for`)
	rateWords      = words(`rate[_ -]?limit`, `too many requests`, `overload`, `high demand`, `at capacity`, `(server|servers)[_ ](are |is )?(currently )?busy`,
		`resource[_ ]?exhausted`, `throttl`, `slow[_ ]down`)
	overflowWords = words(`context[_ -]?(length|window|size)`, `(prompt|input) (is )?too long`, `(prompt|input) (length|token count|exceeds)`,
		`too many tokens`, `token limit`, `reduce the length`, `request_too_large`, `body exceeds \d+ bytes`)
	// schemaWords come with the names of a tool and of its parameters, which can hold any of the other words.
	schemaWords  = words(`(invalid|json)[_ ]schema`, `input_schema`, `function_?declarations`, engine.MCPPrefix)
	keyWords     = words(`api[_ -]?key`, `authentication`, `unauthorized`)
	missingWords = words(`model[_ ]not[_ ]found`, `(invalid|unknown|no such) model`, `not a valid model`, `model .{0,100}(does not exist|not found)`)
	invalidWords = words(`invalid_request`, `invalid_argument`)

	googleDelay = regexp.MustCompile(`"retryDelay":\s*"([0-9.]+s)"`)
)

func words(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

// statusOverloaded is Anthropic's.
const statusOverloaded = 529

// judge finds the cause of a refusal. The status is 0 for an error within an answer.
func judge(status int, text string) *failure {
	f := &failure{cause: causeOf(status, text), status: status, text: text}
	if match := googleDelay.FindStringSubmatch(text); match != nil {
		f.retryAfter, _ = time.ParseDuration(match[1]) // Without it, the back-off decides.
	}
	return f
}

func causeOf(status int, text string) cause {
	mayBeBusy := status == 0 || status >= http.StatusInternalServerError
	switch {
	case (status == http.StatusBadRequest || status == http.StatusInternalServerError) && schemaWords.MatchString(text):
		return badRequest
	case status == http.StatusPaymentRequired || creditWords.MatchString(text):
		return noCredit
	case status == http.StatusRequestEntityTooLarge || neverFitsWords.MatchString(text):
		return overflow
	case status == http.StatusTooManyRequests || status == statusOverloaded || mayBeBusy && rateWords.MatchString(text):
		return rateLimit
	case overflowWords.MatchString(text):
		return overflow
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return badKey
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status/100 == 3 || missingWords.MatchString(text):
		return notFound
	case status < http.StatusInternalServerError && keyWords.MatchString(text):
		return badKey
	case status == 0 && invalidWords.MatchString(text):
		return badRequest
	case mayBeBusy || status == http.StatusRequestTimeout || status == http.StatusConflict:
		return serverFault
	}
	return badRequest
}

// judgeEvent is for an error within an answer. Gateways give it the status that they would have sent.
func judgeEvent(report gjson.Result) *failure {
	status := int(report.Get("code").Int())
	if status < http.StatusBadRequest || status > 599 {
		status = 0
	}
	f := judge(status, report.Raw)
	f.status = 0
	return f
}

// retryAfter returns 0 if the provider has not said how long to leave it alone.
func retryAfter(header http.Header, now time.Time) time.Duration {
	if delay, err := time.ParseDuration(header.Get("Retry-After-Ms") + "ms"); err == nil {
		return max(delay, 0)
	}
	if delay, err := time.ParseDuration(header.Get("Retry-After") + "s"); err == nil {
		return max(delay, 0)
	}
	if until, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(until.Sub(now), 0)
	}
	return 0
}
