package piexec

import (
	"math"
	"strings"

	"github.com/piloop/piloop/pkg/engine"
)

type object = map[string]any

// piMargin is how many tokens of the window Pi never asks the model to fill.
const piMargin = 4096

// padding is added both to the window in Pi's configuration and to its reserve. In a small window, Pi's margin would
// leave an answer no room long before a compaction is due.
func padding(model engine.Model) int64 { return max(piMargin-model.ContextWindow/16, 0) }

// configFiles returns the files of Pi's private directory, by name.
func configFiles(turn engine.Turn) object {
	return object{"models.json": modelsConfig(turn.Model), "settings.json": settingsConfig(turn.Model)}
}

// modelsConfig has all that Pi would find in its own catalogue, which it looks up by the provider's name.
func modelsConfig(model engine.Model) object {
	baseURL := strings.TrimRight(model.BaseURL, "/")
	if model.API == engine.AnthropicMessages {
		baseURL = strings.TrimSuffix(baseURL, "/v1") // Pi adds it.
	}
	entry := object{
		"id": model.ID, "contextWindow": model.ContextWindow + padding(model), "maxTokens": model.MaxTokens, "reasoning": model.Reasoning,
	}
	if model.Images {
		entry["input"] = []string{"text", "image"}
	}
	if model.LevelWords != nil {
		entry["thinkingLevelMap"] = model.LevelWords
	}
	if model.Compat != nil {
		entry["compat"] = model.Compat
	}
	declared := object{"baseUrl": baseURL, "api": model.API, "apiKey": "$" + keyAlias, "models": []object{entry}}
	return object{"providers": object{provider: declared}}
}

func settingsConfig(model engine.Model) object {
	return object{
		"cacheWarming":       "off",
		"shellCommandPrefix": "unset " + keyAlias,
		// The relay says whether a request is tried again, and delays it for as long as the provider needs.
		"retry":             object{"maxRetries": math.MaxInt32, "baseDelayMs": 1, "maxAgentDelayMs": 1},
		"httpIdleTimeoutMs": 0,
		"compaction":        object{"reserveTokens": model.Reserve() + padding(model), "keepRecentTokens": model.KeepRecent()},
	}
}
