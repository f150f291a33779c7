package models

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
)

// ErrNone means that nothing says which model to use.
var ErrNone = errors.New("no model is configured: export a provider's key, " +
	"such as ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY or GEMINI_API_KEY, " +
	"or name an endpoint, as in --model qwen3:8b --base-url http://localhost:11434/v1")

// Choose returns the entry of Settings that the flags ask for, which may be new or changed.
// A key goes only to its own provider, or to an endpoint that is named together with it.
func (f Flags) Choose(spec v1alpha1.SettingsSpec, getenv Getenv) (v1alpha1.Model, error) {
	model, err := f.chooseEndpoint(spec, getenv)
	if err != nil {
		return v1alpha1.Model{}, err
	}
	model.API = cmp.Or(f.API, model.API)
	if f.ContextWindow != 0 {
		model.ContextWindow = f.ContextWindow
		model.MaxTokens = min(model.MaxTokens, f.ContextWindow)
	}
	if model.ID == model.Name {
		model.ID = ""
	}
	return model, nil
}

// chooseEndpoint returns the entry with its name, address and key.
func (f Flags) chooseEndpoint(spec v1alpha1.SettingsSpec, getenv Getenv) (v1alpha1.Model, error) {
	var model v1alpha1.Model
	existing := Select(&spec, f.Model)
	if existing != nil {
		model = *existing
	}
	key := placeholder(f.KeyVariable)
	switch {
	case f.BaseURL != "" && f.BaseURL != model.BaseURL:
		model.Name = cmp.Or(model.Name, f.Model)
		copyEndpoint(&model, v1alpha1.Model{API: engine.OpenAICompletions, BaseURL: f.BaseURL, APIKey: key})
		return model, nil
	case existing != nil && key == "":
		return model, nil
	case existing != nil && (f.BaseURL != "" || key == model.APIKey):
		model.APIKey = key
		model.APIKeySecretRef = nil
		return model, nil
	case key != "":
		return f.atProviderOfKey(model)
	}
	return f.newModel(spec.Model(""), getenv)
}

// copyEndpoint gives a model the address and the credentials of another model.
func copyEndpoint(to *v1alpha1.Model, from v1alpha1.Model) {
	to.API = from.API
	to.BaseURL = from.BaseURL
	copyCredentials(to, from)
}

func copyCredentials(to *v1alpha1.Model, from v1alpha1.Model) {
	to.APIKey = from.APIKey
	to.APIKeySecretRef = from.APIKeySecretRef
	to.Headers = from.Headers
}

// atProviderOfKey moves an entry, which may be empty, to the provider whose key variable the flags name.
func (f Flags) atProviderOfKey(model v1alpha1.Model) (v1alpha1.Model, error) {
	takesKey := func(p *provider) bool { return slices.Contains(p.KeyVariables, f.KeyVariable) }
	p, id := splitProvider(f.Model)
	if p == nil || !takesKey(p) {
		p = firstProvider(takesKey)
		id = cmp.Or(model.ID, f.Model)
	}
	switch {
	case p == nil:
		return model, errors.New("--api-key-env needs --model and --base-url, to say where the key may be sent")
	case f.Model == "" || model.Name == "":
		return f.newEntryAt(p, id, f.KeyVariable), nil
	}
	copyEndpoint(&model, p.modelFor(id, f.KeyVariable))
	return model, nil
}

// newEntryAt returns an entry at the provider. If the flags name a family or no model, it picks the id itself.
func (f Flags) newEntryAt(p *provider, id, keyVariable string) v1alpha1.Model {
	name := f.Model
	if name == "" || IsFamily(name) {
		id = cmp.Or(p.newestOf(name), name, p.DefaultModel)
		name = id
	}
	model := p.modelFor(id, keyVariable)
	model.Name = name
	return model
}

// newModel returns an entry for a name that Settings lack. declaredDefault is their default model, or nil.
func (f Flags) newModel(declaredDefault *v1alpha1.Model, getenv Getenv) (v1alpha1.Model, error) {
	var defaultModel v1alpha1.Model
	if declaredDefault != nil {
		defaultModel, _ = withEndpoint(*declaredDefault, getenv) // After an error it has no endpoint to share.
	}
	defaultProvider := providerAt(defaultModel.BaseURL, defaultModel.ID)
	selfHosted := defaultModel.BaseURL != "" && defaultProvider == nil
	p, id := f.chooseProvider(defaultProvider, selfHosted, getenv)
	switch {
	case p == nil && defaultModel.BaseURL == "":
		return v1alpha1.Model{}, ErrNone
	case p == nil:
		model := v1alpha1.Model{Name: f.Model}
		copyEndpoint(&model, defaultModel)
		return model, nil
	case IsFamily(f.Model) && p.newestOf(f.Model) == "":
		return v1alpha1.Model{}, fmt.Errorf(
			"no provider with a key serves Claude's %s: export ANTHROPIC_API_KEY, or name another model", f.Model)
	case p == defaultProvider:
		return f.newEntryLike(defaultModel, p, id), nil
	case !p.hasKey(getenv):
		return v1alpha1.Model{}, fmt.Errorf(
			"%s needs the key of %s: export %s, or name an endpoint with --base-url", f.Model, p.Name, p.keyVariable(getenv))
	}
	return f.newEntryAt(p, id, p.keyVariable(getenv)), nil
}

// newEntryLike returns an entry with the credentials of another model at the same provider.
func (f Flags) newEntryLike(other v1alpha1.Model, p *provider, id string) v1alpha1.Model {
	model := f.newEntryAt(p, id, "")
	copyCredentials(&model, other)
	usesOtherAddress := other.BaseURL != p.Endpoints[model.API].BaseURL
	if usesOtherAddress && (p.model(model.ID) == nil || other.API == model.API) {
		copyEndpoint(&model, other)
	}
	return model
}

// chooseProvider returns the provider for the flags' model, and the model's id there. selfHosted means that the
// default model is at an endpoint of the user's own. The provider is nil if the new model should go there too.
func (f Flags) chooseProvider(defaultProvider *provider, selfHosted bool, getenv Getenv) (*provider, string) {
	named, id := splitProvider(f.Model)
	available := func(p *provider) bool { return p != nil && (p == defaultProvider || p.hasKey(getenv)) }
	serves := func(p *provider) bool { return available(p) && p.hasModelOrFamily(f.Model) }
	switch {
	case available(named) && named.model(id) != nil:
		return named, id
	case selfHosted:
		return nil, f.Model
	case serves(defaultProvider):
		return defaultProvider, f.Model
	case firstProvider(serves) != nil:
		return firstProvider(serves), f.Model
	case available(named) || named.model(id) != nil:
		return named, id
	case defaultProvider != nil:
		return defaultProvider, f.Model
	}
	return firstProvider(available), f.Model
}
