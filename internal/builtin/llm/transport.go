package llm

import (
	"net/http"
	"time"
)

// relay is how the SDKs reach the model: on loopback, past no proxy. They do not retry, so that each attempt has its
// span, and have no timeout, since the relay holds a request for as long as a rate limit lasts.
var relay = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute}}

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
