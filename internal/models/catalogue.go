// Package models knows what models are like and where they are served: from a catalogue, from
// their endpoints and from Settings. It also turns command-line flags into Settings.
package models

import (
	_ "embed"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/piloop/piloop/pkg/engine"
)

// catalogueJSON is written by hack/catalogue.mjs, and credits its source.
//
//go:embed catalogue.json
var catalogueJSON []byte

type catalogueData struct {
	CompatFields map[string]compatField
	// Providers are in the order of preference.
	Providers []*provider
}

// catalogue is decoded on first use, since most commands never need it.
var catalogue = sync.OnceValue(func() catalogueData {
	var data catalogueData
	if err := json.Unmarshal(catalogueJSON, &data); err != nil {
		panic(err) // The file is part of the binary.
	}
	return data
})

type provider struct {
	Name         string
	KeyVariables []string
	// GatewayVariable is the environment variable in which the provider's own SDKs look for another base URL.
	GatewayVariable string
	DefaultModel    string
	Headers         map[string]string
	// KeyHeader takes the key in place of the API's usual header, and SessionHeader an id of the conversation.
	KeyHeader, SessionHeader string
	// Endpoints is keyed by API.
	Endpoints map[string]endpoint
	Models    []*entry
}

type endpoint struct {
	BaseURL string
	// Compat is what all of the endpoint's models have in common.
	Compat engine.Compat
}

// entry is one model of one provider.
type entry struct {
	ID, API                  string
	ContextWindow, MaxTokens int64
	Images, Reasoning        bool
	Levels                   map[string]*string
	Cost                     *Prices
	// Compat is added to the endpoint's Compat.
	Compat engine.Compat
}

func firstProvider(matches func(*provider) bool) *provider {
	all := catalogue().Providers
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// model returns nil for an id that the provider does not have, and for a nil provider.
func (p *provider) model(id string) *entry {
	if p == nil {
		return nil
	}
	if i := slices.IndexFunc(p.Models, func(e *entry) bool { return e.ID == id }); i >= 0 {
		return p.Models[i]
	}
	return nil
}

func (p *provider) defaultBaseURL() string { return p.Endpoints[p.model(p.DefaultModel).API].BaseURL }

func (p *provider) host() string { return hostOf(p.defaultBaseURL()) }

func hostOf(baseURL string) string {
	address, err := url.Parse(baseURL)
	if err != nil {
		return ""
	}
	return address.Hostname()
}

// providerAt returns the provider that has the URL's host. If several share the host, it prefers a provider that has the id.
func providerAt(baseURL, id string) *provider { return providerOfHosts(id, hostOf(baseURL)) }

// providerAtOrBehind also recognises a proxy that names its upstream host in its path.
func providerAtOrBehind(baseURL, id string) *provider {
	return providerOfHosts(id, append(strings.Split(baseURL, "/"), hostOf(baseURL))...)
}

func providerOfHosts(id string, hosts ...string) *provider {
	isThere := func(p *provider) bool { return slices.Contains(hosts, p.host()) }
	if withID := firstProvider(func(p *provider) bool { return isThere(p) && p.model(id) != nil }); withID != nil {
		return withID
	}
	return firstProvider(isThere)
}

// splitProvider reads provider/id. The provider is nil unless the catalogue has it.
func splitProvider(name string) (_ *provider, id string) {
	prefix, id, _ := strings.Cut(name, "/")
	return firstProvider(func(p *provider) bool { return p.Name == prefix && id != "" }), id
}

// idAffixes matches what gateways and clouds put around a vendor's id, as in anthropic/ID or us.anthropic.ID-v1:0.
var idAffixes = regexp.MustCompile(`^(.*/)?([a-z]+\.)?(anthropic|openai|google)\.|^.*/|-v\d+:\d+$`)

// findByID looks up a model that is served at an endpoint which the catalogue does not know.
func findByID(id string) (*provider, *entry) {
	for _, id := range []string{id, idAffixes.ReplaceAllString(id, "")} {
		if found := providerWith(id); found != nil {
			return found, found.model(id)
		}
	}
	return nil, nil
}

func providerWith(id string) *provider {
	return firstProvider(func(p *provider) bool { return p.model(id) != nil })
}
