package models

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/pkg/engine"
)

// compatField says what values a field of compat takes: one of the Words if there are any, or else any value of the JSON Type.
type compatField struct {
	Type  string
	Words []string
}

var (
	// openAIReasoner matches the ids for which OpenAI and Azure refuse max_tokens.
	openAIReasoner = regexp.MustCompile(`(^|/)(gpt-[5-9]|o[1-9])`)
	// adaptiveClaude matches the ids that take an effort for thinking, and refuse a budget of tokens.
	adaptiveClaude = regexp.MustCompile(`claude-[a-z]+-(4[-.][6-9]\b|[5-9])`)
)

// defaultCompat is for a server that the catalogue does not describe. It uses only the fields that every
// compatible server accepts, unless the model's id shows that another field is required.
func defaultCompat(model engine.Model) engine.Compat {
	compat := engine.Compat{}
	switch model.API {
	case engine.OpenAICompletions:
		compat["supportsStore"] = false
		compat["maxTokensField"] = "max_tokens"
		if openAIReasoner.MatchString(model.ID) {
			compat["maxTokensField"] = "max_completion_tokens"
		}
		if strings.Contains(model.ID, "claude-") {
			compat["cacheControlFormat"] = "anthropic" // Claude caches only what a request marks.
		}
	case engine.AnthropicMessages:
		compat["supportsEagerToolInputStreaming"] = false
		if adaptiveClaude.MatchString(model.ID) {
			compat["forceAdaptiveThinking"] = true
		}
	}
	return compat
}

// parseCompat refuses an unknown name, which Pi would ignore, and a wrong value, for which Pi would drop the model.
func parseCompat(document []byte) (engine.Compat, error) {
	var compat engine.Compat
	if err := json.Unmarshal(document, &compat); err != nil {
		return nil, fmt.Errorf("compat: %w", err)
	}
	fields := catalogue().CompatFields
	for _, name := range slices.Sorted(maps.Keys(compat)) {
		field, known := fields[name]
		switch {
		case !known:
			return nil, fmt.Errorf("compat has no field %q. Choose from: %s", name, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case field.Words != nil && !slices.Contains(field.Words, compat.Word(name)):
			return nil, fmt.Errorf("compat.%s must be one of: %s", name, strings.Join(field.Words, ", "))
		case field.Words == nil && field.Type != jsonType(compat[name]):
			return nil, fmt.Errorf("compat.%s must be of type %s", name, field.Type)
		}
	}
	return compat, nil
}

func jsonType(value any) string {
	switch value.(type) {
	case bool:
		return "boolean"
	case float64:
		return "number"
	case string:
		return "string"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "null"
}
