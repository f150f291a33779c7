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
	// MinContextWindow is the least that holds an agent's instructions, its tools and some work.
	MinContextWindow     = 8192
	defaultContextWindow = 128000
	defaultMaxTokens     = 16384
)

// Where a value comes from. Each source overrides those below it.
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

	// sources are by the name of the value, and absent for a default.
	sources map[string]string
	// address is the baseURL with its placeholders, which may stand for secrets.
	address string
}

// InCatalogue reports whether the catalogue has this very model at this provider, so that nobody need be asked.
func InCatalogue(model engine.Model) bool {
	return providerBehind(model.BaseURL, model.ID).model(model.ID) != nil
}

// FactsOf completes a model from the defaults, the catalogue, what its endpoint has told and its entry in
// Settings. located is what Locate has made of that entry, and model has its placeholders resolved.
func FactsOf(model engine.Model, declared, located v1alpha1.Model, told EndpointInfo) (Facts, error) {
	model.Host, model.ContextWindow, model.MaxTokens, model.Compat = hostOf(model.BaseURL), defaultContextWindow, defaultMaxTokens, engine.Compat{}
	f := Facts{Model: model, sources: sourcesOfEndpoint(declared, located), address: located.BaseURL}
	if told.RunsModel { // What the catalogue says of others who serve the same weights does not hold for such a server.
		f.addCompat(fromDefault, plainCompat(model))
	} else {
		f.addCatalogue()
	}
	if told.ContextWindow > 0 {
		f.ContextWindow, f.sources["contextWindow"] = told.ContextWindow, fromEndpoint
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
		sources["api"], sources["baseURL"] = fromCatalogue, fromCatalogue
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
	p := providerBehind(f.BaseURL, f.ID)
	listed := p.model(f.ID)
	if p != nil {
		f.Host, f.SessionHeader = p.host(), p.SessionHeader
	} else {
		p, listed = findByID(f.ID)
	}

	sameDialect := listed != nil && listed.API == f.API
	if !sameDialect {
		f.addCompat(fromDefault, plainCompat(f.Model))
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
	f.ContextWindow, f.MaxTokens, f.Images, f.Prices = listed.ContextWindow, listed.MaxTokens, listed.Images, listed.Cost
	f.Reasoning, f.LevelWords = listed.Reasoning, listed.Levels
	for _, name := range []string{"contextWindow", "maxTokens", "input", "cost", "reasoning", "thinkingLevels"} {
		f.sources[name] = fromCatalogue
	}
}

func (f *Facts) addSettings(declared v1alpha1.Model) error {
	if declared.ContextWindow != 0 {
		f.ContextWindow, f.sources["contextWindow"] = declared.ContextWindow, fromSettings
	}
	if declared.MaxTokens != 0 {
		f.MaxTokens, f.sources["maxTokens"] = declared.MaxTokens, fromSettings
	}
	if declared.Input != nil {
		f.Images, f.sources["input"] = slices.Contains(declared.Input, v1alpha1.InputImage), fromSettings
	}
	if declared.Cost != nil {
		f.Prices, f.sources["cost"] = pricesOf(declared.Cost), fromSettings
	}
	if declared.Reasoning != nil {
		f.Reasoning, f.sources["reasoning"] = *declared.Reasoning, fromSettings
	}
	if declared.ThinkingLevels != nil {
		f.LevelWords, f.sources["thinkingLevels"] = f.wordsFor(declared.ThinkingLevels), fromSettings
	}
	if declared.Compat == nil {
		return nil
	}
	overrides, err := parseCompat(declared.Compat.Raw)
	f.addCompat(fromSettings, overrides)
	return err
}

// wordsFor allows just these levels, under the provider's words where those are known.
func (f *Facts) wordsFor(levels []v1alpha1.ThinkingLevel) map[string]*string {
	words := map[string]*string{}
	for _, level := range engine.ThinkingLevels {
		switch word := f.LevelWords[level]; {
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
		f.Compat[name], f.sources["compat."+name] = value, source
	}
}

// Values lists what is in force, and where it comes from. Facts that FactsOf has not made have none.
func (f Facts) Values() (values []v1alpha1.ModelValue) {
	if f.sources == nil {
		return nil
	}
	add := func(name string, value any) {
		values = append(values, v1alpha1.ModelValue{Name: name, Value: fmt.Sprint(value), Source: cmp.Or(f.sources[name], fromDefault)})
	}
	add("api", f.API)
	add("baseURL", f.address)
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
		text, _ := json.Marshal(f.Compat[name]) // It has just been JSON.
		add("compat."+name, strings.Trim(string(text), `"`))
	}
	return values
}
