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
var ErrNone = errors.New("no model is configured: export a provider's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY " +
	"or GEMINI_API_KEY, or name an endpoint, as in --model qwen3:8b --base-url http://localhost:11434/v1")

// Choose returns the entry of Settings that the flags ask for, new or changed as need be.
// A key goes only to its own provider, or to an endpoint that is named together with it.
func (f Flags) Choose(spec v1alpha1.SettingsSpec, getenv Getenv) (model v1alpha1.Model, err error) {
	existing, key := Select(&spec, f.Model), placeholder(f.KeyVariable)
	if existing != nil {
		model = *existing
	}
	switch {
	case f.BaseURL != "" && f.BaseURL != model.BaseURL:
		model.Name = cmp.Or(model.Name, f.Model)
		moveTo(&model, v1alpha1.Model{API: engine.OpenAICompletions, BaseURL: f.BaseURL, APIKey: key})
	case existing != nil && (f.BaseURL != "" || key == "" || key == model.APIKey):
		if key != "" {
			model.APIKey, model.APIKeySecretRef = key, nil
		}
	case key != "":
		model, err = f.atProviderOfKey(model)
	default:
		model, err = f.newModel(spec.Model(""), getenv)
	}

	model.API, model.ContextWindow = cmp.Or(f.API, model.API), cmp.Or(f.ContextWindow, model.ContextWindow)
	if f.ContextWindow != 0 {
		model.MaxTokens = min(model.MaxTokens, f.ContextWindow)
	}
	if model.ID == model.Name {
		model.ID = ""
	}
	return model, err
}

// moveTo gives a model the address and the credentials of another.
func moveTo(model *v1alpha1.Model, other v1alpha1.Model) {
	model.API, model.BaseURL, model.Headers = other.API, other.BaseURL, other.Headers
	model.APIKey, model.APIKeySecretRef = other.APIKey, other.APIKeySecretRef
}

// atProviderOfKey moves an entry, which may be empty, to the provider whose usual variable the flags name.
func (f Flags) atProviderOfKey(model v1alpha1.Model) (v1alpha1.Model, error) {
	takesKey := func(p *provider) bool { return slices.Contains(p.KeyVariables, f.KeyVariable) }
	p, id := splitProvider(f.Model)
	if p == nil || !takesKey(p) {
		p, id = firstProvider(takesKey), cmp.Or(model.ID, f.Model)
	}
	switch {
	case p == nil:
		return model, errors.New("--api-key-env needs --model and --base-url, to say where the key may be sent")
	case f.Model == "" || model.Name == "":
		return f.entryAt(p, id, f.KeyVariable), nil
	}
	moveTo(&model, p.serve(id, f.KeyVariable))
	return model, nil
}

// entryAt returns a new entry for one of the provider's ids or families, or with neither for its default model.
func (f Flags) entryAt(p *provider, id, keyVariable string) v1alpha1.Model {
	if f.Model == "" || IsFamily(f.Model) {
		id = cmp.Or(p.newestOf(f.Model), f.Model, p.DefaultModel)
		f.Model = id
	}
	model := p.serve(id, keyVariable)
	model.Name = f.Model
	return model
}

// newModel is for a name that Settings lack. standard is their default model, if they have one.
func (f Flags) newModel(standard *v1alpha1.Model, getenv Getenv) (v1alpha1.Model, error) {
	var beside v1alpha1.Model
	if standard != nil {
		beside, _ = withEndpoint(*standard, getenv) // One without an endpoint has none to share.
	}
	usual := providerAt(beside.BaseURL, beside.ID)
	p, id := f.provider(usual, beside.BaseURL != "" && usual == nil, getenv)
	switch {
	case p != nil && IsFamily(f.Model) && p.newestOf(f.Model) == "":
		return v1alpha1.Model{}, fmt.Errorf("no provider with a key serves Claude's %s: export ANTHROPIC_API_KEY, or name another model", f.Model)
	case p != nil && p == usual:
		model := f.entryAt(p, id, "")
		model.APIKey, model.APIKeySecretRef, model.Headers = beside.APIKey, beside.APIKeySecretRef, beside.Headers
		if beside.BaseURL != p.Endpoints[model.API].BaseURL && (p.model(model.ID) == nil || beside.API == model.API) {
			moveTo(&model, beside) // The user has chosen another of the provider's addresses.
		}
		return model, nil
	case p != nil && !p.hasKey(getenv):
		return v1alpha1.Model{}, fmt.Errorf("%s needs the key of %s: export %s, or name an endpoint with --base-url", f.Model, p.Name, p.keyVariable(getenv))
	case p != nil:
		return f.entryAt(p, id, p.keyVariable(getenv)), nil
	case beside.BaseURL == "":
		return v1alpha1.Model{}, ErrNone
	}
	model := v1alpha1.Model{Name: f.Model}
	moveTo(&model, beside)
	return model, nil
}

// provider says who is to serve the flags' model, and under what id. usual is the default model's provider, and
// private says that the default model is at an endpoint of the user's own, for which the result is nil.
func (f Flags) provider(usual *provider, private bool, getenv Getenv) (_ *provider, id string) {
	named, id := splitProvider(f.Model)
	available := func(p *provider) bool { return p != nil && (p == usual || p.hasKey(getenv)) }
	serves := func(p *provider) bool { return available(p) && (p.model(f.Model) != nil || p.newestOf(f.Model) != "") }
	switch {
	case available(named) && named.model(id) != nil:
		return named, id
	case private:
		return nil, f.Model
	case serves(usual):
		return usual, f.Model
	case firstProvider(serves) != nil:
		return firstProvider(serves), f.Model
	case available(named) || named.model(id) != nil:
		return named, id
	case usual != nil:
		return usual, f.Model
	}
	return firstProvider(available), f.Model
}
