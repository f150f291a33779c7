package llm

import (
	"net/http"
	"time"
)

// relayClient reaches the relay on loopback, without a proxy. The SDKs do not retry, so that each attempt gets its own
// span. There is no timeout, because the relay delays a request for as long as a rate limit lasts.
var relayClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}

// affinityHeader names the header by which the provider sends a conversation's requests to one cache, if it has one.
func (r Request) affinityHeader() string {
	switch {
	case r.CacheKey == "":
	case r.Model.Host == "openrouter.ai" || r.Model.Compat.Word("sessionAffinityFormat") == "openrouter":
		return "X-Session-Id"
	case r.Model.Compat.Has("sendSessionAffinityHeaders"):
		return "X-Session-Affinity"
	}
	return ""
}
