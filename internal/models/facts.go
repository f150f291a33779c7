package models

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// MinContextWindow is the smallest window that holds an agent's instructions, its tools and some work.
	MinContextWindow     = 8192
	defaultContextWindow = 128000
	defaultMaxTokens     = 16384
)

// These are the sources of a value. Each source overrides the sources below it.
const (
	fromSettings    = "settings"
	fromEnvironment = "environment"
	fromEndpoint    = "endpoint"
	fromCatalogue   = "catalogue"
	fromDefault     = "default"
)

// Facts are all that is known of a model.
type Facts struct {
	engine.Model
	// Prices is nil if they are not known.
	Prices *Prices
	// SessionHeader, if set, takes an id of the conversation.
	SessionHeader string

	// sources is keyed by the name of the value, and has no entry for a default.
	sources map[string]string
	// declaredURL is the baseURL with its placeholders, which may stand for secrets.
	declaredURL string
}

// InCatalogue reports whether the catalogue has this model at this provider. If so, its endpoint needs no probe.
func InCatalogue(model engine.Model) bool {
	return providerAtOrBehind(model.BaseURL, model.ID).model(model.ID) != nil
}

// FactsOf completes a model from the defaults, the catalogue, its endpoint's report and its entry in Settings.
// declared is that entry, located is the result of Locate for it, and model has its placeholders resolved.
func FactsOf(model engine.Model, declared, located v1alpha1.Model, info EndpointInfo) (Facts, error) {
	model.Host = hostOf(model.BaseURL)
	model.ContextWindow = defaultContextWindow
	model.MaxTokens = defaultMaxTokens
	model.Compat = engine.Compat{}
	f := Facts{Model: model, sources: sourcesOfEndpoint(declared, located), declaredURL: located.BaseURL}
	if info.RunsModel { // The catalogue describes other servers, even if they have the same weights.
		f.addCompat(fromDefault, defaultCompat(model))
	} else {
		f.addCatalogue()
	}
	if info.ContextWindow > 0 {
		f.ContextWindow = info.ContextWindow
		f.sources["contextWindow"] = fromEndpoint
	}
	if err := f.addSettings(declared); err != nil {
		return Facts{}, err
	}
	f.MaxTokens = min(f.MaxTokens, f.ContextWindow)
	return f, nil
}

func sourcesOfEndpoint(declared, located v1alpha1.Model) map[string]string {
	sources := map[string]string{"baseURL": fromSettings}
	if declared.BaseURL == "" {
		sources["api"] = fromCatalogue
		sources["baseURL"] = fromCatalogue
	}
	if declared.API != "" {
		sources["api"] = fromSettings
	}
	if located.BaseURL != declared.BaseURL && strings.HasPrefix(located.BaseURL, "${") {
		sources["baseURL"] = fromEnvironment
	}
	return sources
}

func (f *Facts) addCatalogue() {
	p := providerAtOrBehind(f.BaseURL, f.ID)
	listed := p.model(f.ID)
	if p != nil {
		f.Host = p.host()
		f.SessionHeader = p.SessionHeader
	} else {
		p, listed = findByID(f.ID)
	}

	sameDialect := listed != nil && listed.API == f.API
	if !sameDialect {
		f.addCompat(fromDefault, defaultCompat(f.Model))
	}
	if p != nil && (sameDialect || f.Host == p.host()) {
		f.addCompat(fromCatalogue, p.Endpoints[f.API].Compat)
	}
	if listed == nil {
		return
	}
	if sameDialect {
		f.addCompat(fromCatalogue, listed.Compat)
	}
	f.ContextWindow = listed.ContextWindow
	f.MaxTokens = listed.MaxTokens
	f.Images = listed.Images
	f.Prices = listed.Cost
	f.Reasoning = listed.Reasoning
	f.LevelWords = listed.Levels
	for _, name := range []string{"contextWindow", "maxTokens", "input", "cost", "reasoning", "thinkingLevels"} {
		f.sources[name] = fromCatalogue
	}
}

func (f *Facts) addSettings(declared v1alpha1.Model) error {
	if declared.ContextWindow != 0 {
		f.ContextWindow = declared.ContextWindow
		f.sources["contextWindow"] = fromSettings
	}
	if declared.MaxTokens != 0 {
		f.MaxTokens = declared.MaxTokens
		f.sources["maxTokens"] = fromSettings
	}
	if declared.Input != nil {
		f.Images = slices.Contains(declared.Input, v1alpha1.InputImage)
		f.sources["input"] = fromSettings
	}
	if declared.Cost != nil {
		f.Prices = pricesOf(declared.Cost)
		f.sources["cost"] = fromSettings
	}
	if declared.Reasoning != nil {
		f.Reasoning = *declared.Reasoning
		f.sources["reasoning"] = fromSettings
	}
	if declared.ThinkingLevels != nil {
		f.LevelWords = f.wordsFor(declared.ThinkingLevels)
		f.sources["thinkingLevels"] = fromSettings
	}
	if declared.Compat == nil {
		return nil
	}
	overrides, err := parseCompat(declared.Compat.Raw)
	if err != nil {
		return err
	}
	f.addCompat(fromSettings, overrides)
	return nil
}

// wordsFor allows just these levels, under the provider's words where those are known.
func (f *Facts) wordsFor(levels []v1alpha1.ThinkingLevel) map[string]*string {
	words := map[string]*string{}
	for _, level := range engine.ThinkingLevels {
		word := f.LevelWords[level]
		switch {
		case !slices.Contains(levels, v1alpha1.ThinkingLevel(level)):
			words[level] = nil
		case word != nil:
			words[level] = word
		case level != engine.ThinkingOff: // Each API has its own way to say off.
			words[level] = &level
		}
	}
	return words
}

func (f *Facts) addCompat(source string, compat engine.Compat) {
	for name, value := range compat {
		f.Compat[name] = value
		f.sources["compat."+name] = source
	}
}

// Values lists each value in force with its source. The zero Facts have none.
func (f Facts) Values() []v1alpha1.ModelValue {
	if f.sources == nil {
		return nil
	}
	var values []v1alpha1.ModelValue
	add := func(name string, value any) {
		values = append(values, v1alpha1.ModelValue{Name: name, Value: fmt.Sprint(value), Source: cmp.Or(f.sources[name], fromDefault)})
	}
	add("api", f.API)
	add("baseURL", f.declaredURL)
	add("contextWindow", f.ContextWindow)
	add("maxTokens", f.MaxTokens)
	if f.Images {
		add("input", "text, image")
	} else {
		add("input", "text")
	}
	add("reasoning", f.Reasoning)
	if f.Reasoning {
		add("thinkingLevels", strings.Join(f.Levels(), ", "))
	}
	add("cost", f.Prices)
	for _, name := range slices.Sorted(maps.Keys(f.Compat)) {
		text, _ := json.Marshal(f.Compat[name]) // The value has come from JSON.
		add("compat."+name, strings.Trim(string(text), `"`))
	}
	return values
}
