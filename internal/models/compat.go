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

// compatField says what values a field of compat takes: one of the words, or else any of that JSON type.
type compatField struct {
	Type  string
	Words []string
}

var (
	// openAIReasoner matches the ids for which OpenAI and Azure refuse max_tokens.
	openAIReasoner = regexp.MustCompile(`(^|/)(gpt-[5-9]|o[1-9])`)
	// adaptiveClaude matches those that are told how hard to think, and refuse a number of tokens.
	adaptiveClaude = regexp.MustCompile(`claude-[a-z]+-(4[-.][6-9]\b|[5-9])`)
)

// plainCompat is for a dialect that the catalogue does not describe. It keeps to the fields that every
// compatible server accepts, but for what the model's id shows that it cannot do without.
func plainCompat(model engine.Model) engine.Compat {
	compat := engine.Compat{}
	switch model.API {
	case engine.OpenAICompletions:
		compat["supportsStore"], compat["maxTokensField"] = false, "max_tokens"
		if openAIReasoner.MatchString(model.ID) {
			compat["maxTokensField"] = "max_completion_tokens"
		}
		if strings.Contains(model.ID, "claude-") {
			compat["cacheControlFormat"] = "anthropic" // Claude caches nothing unasked.
		}
	case engine.AnthropicMessages:
		compat["supportsEagerToolInputStreaming"] = false
		if adaptiveClaude.MatchString(model.ID) {
			compat["forceAdaptiveThinking"] = true
		}
	}
	return compat
}

// parseCompat refuses an unknown name, which Pi would pass over, and a wrong value, for which it would lose the model.
func parseCompat(document []byte) (compat engine.Compat, err error) {
	if err := json.Unmarshal(document, &compat); err != nil {
		return nil, fmt.Errorf("compat: %w", err)
	}
	fields := catalogue().CompatFields
	for _, name := range slices.Sorted(maps.Keys(compat)) {
		switch field, known := fields[name]; {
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
