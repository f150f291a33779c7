package relay

import (
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

// Providers use one status for several causes, so the relay has to read their messages.
var (
	// creditWords omit a bare "quota" and "billing", which Google also uses for a limit that passes in a minute.
	creditWords = words(`insufficient[_ ](quota|credit|balance|funds)`, `credit balance`, `credits? (are|is) (depleted|exhausted)`,
		`out of (credit|budget)`, `more credits`, `billing[_ ](hard[_ ]limit|not[_ ]active)`, `spend(ing)?[_ ](limit|cap)`,
		`specified (\w+ )?API usage limits`, `monthly usage limit`, `budget (has been )?exceeded`, `exceeded_current_quota`, `limit: 0\b`)
	// neverFitsWords describe a request that by itself exceeds a limit of tokens per minute.
	neverFitsWords = words(`request too large for`)
	rateWords      = words(`rate[_ -]?limit`, `too many requests`, `overload`, `high demand`, `at capacity`,
		`(server|servers)[_ ](are |is )?(currently )?busy`, `resource[_ ]?exhausted`, `throttl`, `slow[_ ]down`)
	overflowWords = words(`context[_ -]?(length|window|size)`, `(prompt|input) (is )?too long`,
		`(prompt|input) (length|token count|exceeds)`, `too many tokens`, `token limit`, `reduce the length`, `request_too_large`,
		`body exceeds \d+ bytes`)
	// schemaWords come with the names of a tool and its parameters, which can contain any of the other words.
	schemaWords  = words(`(invalid|json)[_ ]schema`, `input_schema`, `function_?declarations`, engine.MCPPrefix)
	keyWords     = words(`api[_ -]?key`, `authentication`, `unauthorized`)
	missingWords = words(`model[_ ]not[_ ]found`, `(invalid|unknown|no such) model`, `not a valid model`,
		`model .{0,100}(does not exist|not found)`)
	invalidWords = words(`invalid_request`, `invalid_argument`)

	googleDelay = regexp.MustCompile(`"retryDelay":\s*"([0-9.]+s)"`)
)

func words(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(patterns, "|"))
}

const (
	// statusInStream stands for the status of an error within an answer.
	statusInStream = 0
	// statusOverloaded is Anthropic's.
	statusOverloaded = 529
)

// causeRule gives a cause to each refusal that has both one of its statuses and its words.
type causeRule struct {
	cause cause
	// status, if nil, matches any status. So does words for any text.
	status func(int) bool
	words  *regexp.Regexp
}

// causeRules are tried in order. A refusal that matches none is a bad request.
var causeRules = []causeRule{
	{cause: badRequest, status: oneOf(http.StatusBadRequest, http.StatusInternalServerError), words: schemaWords},
	{cause: noCredit, status: oneOf(http.StatusPaymentRequired)},
	{cause: noCredit, words: creditWords},
	{cause: overflow, status: oneOf(http.StatusRequestEntityTooLarge)},
	{cause: overflow, words: neverFitsWords},
	{cause: rateLimit, status: oneOf(http.StatusTooManyRequests, statusOverloaded)},
	{cause: rateLimit, status: mayBeServerError, words: rateWords},
	{cause: overflow, words: overflowWords},
	{cause: badKey, status: oneOf(http.StatusUnauthorized, http.StatusForbidden)},
	{cause: notFound, status: oneOf(http.StatusNotFound, http.StatusMethodNotAllowed)},
	{cause: notFound, status: isRedirect},
	{cause: notFound, words: missingWords},
	{cause: badKey, status: mayBeClientError, words: keyWords},
	{cause: badRequest, status: oneOf(statusInStream), words: invalidWords},
	{cause: serverFault, status: mayBeServerError},
	{cause: serverFault, status: oneOf(http.StatusRequestTimeout, http.StatusConflict)},
}

func oneOf(statuses ...int) func(int) bool {
	return func(status int) bool { return slices.Contains(statuses, status) }
}

func isRedirect(status int) bool       { return status/100 == 3 }
func mayBeClientError(status int) bool { return status < http.StatusInternalServerError }
func mayBeServerError(status int) bool {
	return status == statusInStream || status >= http.StatusInternalServerError
}

func causeOf(status int, text string) cause {
	for _, rule := range causeRules {
		if (rule.status == nil || rule.status(status)) && (rule.words == nil || rule.words.MatchString(text)) {
			return rule.cause
		}
	}
	return badRequest
}

// classifyRefusal finds the cause of a refusal, and the delay that its body asks for.
func classifyRefusal(status int, text string) *failure {
	f := &failure{cause: causeOf(status, text), status: status, text: text}
	if match := googleDelay.FindStringSubmatch(text); match != nil {
		f.retryAfter, _ = time.ParseDuration(match[1]) // Without a delay, the back-off decides.
	}
	return f
}

// classifyEvent takes an error within an answer. Gateways put the status that they would have sent in its code.
func classifyEvent(report gjson.Result) *failure {
	status := int(report.Get("code").Int())
	if status < http.StatusBadRequest || status > 599 {
		status = statusInStream
	}
	f := classifyRefusal(status, report.Raw)
	f.status = statusInStream
	return f
}

func classifyConnectionError(err error) *failure {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failuref(untrusted, "%v", err)
	}
	return failuref(noConnection, "%v", err)
}

// retryAfter returns the delay that the headers ask for, or 0.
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
