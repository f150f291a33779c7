package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
)

// Getenv reads the environment that holds the keys.
type Getenv func(name string) string

func (g Getenv) has(variable string) bool {
	return variable != "" && strings.TrimSpace(g(variable)) != ""
}

// keyVariable returns the first of the provider's variables that is set, or else its usual variable.
func (p *provider) keyVariable(getenv Getenv) string {
	return p.KeyVariables[max(slices.IndexFunc(p.KeyVariables, getenv.has), 0)]
}

// hasKey also requires the variables in the provider's base URL.
func (p *provider) hasKey(getenv Getenv) bool {
	for _, variable := range VariablesIn(p.defaultBaseURL()) {
		if !getenv.has(variable) {
			return false
		}
	}
	return getenv.has(p.keyVariable(getenv))
}

// modelFor returns an entry for a model at this provider, with the key in that variable. An id that the
// catalogue lacks gets the API of the provider's default model.
func (p *provider) modelFor(id, keyVariable string) v1alpha1.Model {
	api := cmp.Or(p.model(id), p.model(p.DefaultModel)).API
	model := v1alpha1.Model{
		ID:      id,
		API:     api,
		BaseURL: p.Endpoints[api].BaseURL,
		APIKey:  placeholder(keyVariable),
		Headers: maps.Clone(p.Headers),
	}
	if p.KeyHeader != "" {
		model.Headers = map[string]string{p.KeyHeader: "Bearer " + model.APIKey}
		model.APIKey = ""
	}
	return model
}

// Locate fills in the id, the API, the address and the key of an entry in Settings. Placeholders stay.
func Locate(declared v1alpha1.Model, getenv Getenv) (v1alpha1.Model, error) {
	model, err := withEndpoint(declared, getenv)
	if err != nil {
		return model, err
	}
	if variable := GatewayVariable(model); getenv.has(variable) {
		model.BaseURL = placeholder(variable)
	}
	return model, nil
}

func withEndpoint(model v1alpha1.Model, getenv Getenv) (v1alpha1.Model, error) {
	model.ID = cmp.Or(model.ID, model.Name)
	if model.BaseURL != "" {
		model.API = cmp.Or(model.API, engine.OpenAICompletions)
		return model, nil
	}
	p, id := splitProvider(model.ID)
	if p == nil {
		id = model.ID
		p = providerWith(id)
	}
	if p == nil {
		return model, fmt.Errorf("the catalogue has no model %q. Give it a baseURL, or write its id as provider/id", model.ID)
	}

	served := p.modelFor(id, p.keyVariable(getenv))
	model.ID = id
	model.API = cmp.Or(model.API, served.API)
	model.BaseURL = cmp.Or(p.Endpoints[model.API].BaseURL, served.BaseURL)
	if model.APIKey == "" && model.APIKeySecretRef == nil {
		model.APIKey = served.APIKey
	}
	if served.Headers != nil {
		maps.Copy(served.Headers, model.Headers)
		model.Headers = served.Headers
	}
	return model, nil
}

// GatewayVariable names the variable that can redirect a model from its vendor to a gateway, if there is one.
// The vendors' SDKs honour it. So if it is set, the key belongs to the gateway, and the vendor must not get it.
func GatewayVariable(model v1alpha1.Model) string {
	p := providerAt(model.BaseURL, model.ID)
	if p == nil || model.APIKey != placeholder(p.KeyVariables[0]) {
		return ""
	}
	return p.GatewayVariable
}

// Variables lists the environment variables that decide where a model's requests go, and with what key.
func Variables(declared v1alpha1.Model, getenv Getenv) []string {
	model, _ := withEndpoint(declared, getenv) // A model with no endpoint still has its declared variables.
	texts := slices.Sorted(maps.Values(model.Headers))
	texts = append(texts, model.BaseURL, model.APIKey, placeholder(GatewayVariable(model)))
	return VariablesIn(texts...)
}
