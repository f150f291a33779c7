package engine

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// The wire protocols that a model can speak.
const (
	OpenAICompletions  = "openai-completions"
	OpenAIResponses    = "openai-responses"
	AnthropicMessages  = "anthropic-messages"
	GoogleGenerativeAI = "google-generative-ai"
)

// APIs lists the wire protocols.
var APIs = []string{OpenAICompletions, OpenAIResponses, AnthropicMessages, GoogleGenerativeAI}

// ThinkingOff is the level of a model that does not think.
const ThinkingOff = "off"

// ThinkingLevels are in rising order.
var ThinkingLevels = []string{ThinkingOff, "minimal", "low", "medium", "high", "xhigh", "max"}

// These estimate the size of content that no provider has counted yet.
const (
	BytesPerToken  = 4
	TokensPerImage = 1200
)

// Model is a model with its placeholders resolved, and with all that is known of it.
type Model struct {
	// Name is what Settings calls the model, and ID is what its provider calls it.
	Name    string
	ID      string
	API     string
	BaseURL string
	// Host is the provider's host name, from which engines infer its quirks. It stays when BaseURL points at the relay.
	Host string
	// APIKey is empty for a keyless server.
	APIKey string
	// Headers are added by the relay.
	Headers map[string]string

	ContextWindow int64
	MaxTokens     int64
	Images        bool
	Reasoning     bool
	// LevelWords has the provider's word for a thinking level, or nil for one that the model does not take.
	// A level that is absent goes by its own name, but for xhigh and max, which must be present to count.
	LevelWords map[string]*string
	Compat     Compat

	Retries int
	// MaxConcurrent is 0 for no limit.
	MaxConcurrent int
}

// Compat describes an endpoint's dialect, under Pi's names.
type Compat map[string]any

// Has reports whether a switch is on. One that is unset is off.
func (c Compat) Has(name string) bool { return c[name] == true }

// Allows reports whether a switch is on. One that is unset is on.
func (c Compat) Allows(name string) bool { return c[name] != false }

// Word returns a field's text, or "".
func (c Compat) Word(name string) string {
	word, _ := c[name].(string)
	return word
}

// Reserve is the room in the context window that compaction keeps free. A small window has less.
func (m Model) Reserve() int64 { return min(16384, m.ContextWindow/4) }

// KeepRecent is about how many tokens compaction leaves as they are.
func (m Model) KeepRecent() int64 { return min(20000, m.ContextWindow/4) }

// Levels lists the thinking levels that the model takes.
func (m Model) Levels() []string {
	if !m.Reasoning {
		return []string{ThinkingOff}
	}
	return slices.DeleteFunc(slices.Clone(ThinkingLevels), func(level string) bool {
		word, listed := m.LevelWords[level]
		return word == nil && (listed || level == "xhigh" || level == "max")
	})
}

// NearestLevel rounds a thinking level up to one that the model takes, or else down, as Pi does.
func (m Model) NearestLevel(wanted string) string {
	nearest := ThinkingOff
	for _, level := range m.Levels() {
		nearest = level
		if slices.Index(ThinkingLevels, level) >= slices.Index(ThinkingLevels, wanted) {
			break
		}
	}
	return nearest
}

// LevelWord returns the provider's word for a thinking level, or else the fallback.
func (m Model) LevelWord(level, fallback string) string {
	if word := m.LevelWords[level]; word != nil {
		return *word
	}
	return fallback
}

// URL returns the address of a path of the model's API, such as /models. It keeps the query of BaseURL.
func (m Model) URL(path string) (*url.URL, error) {
	address, err := url.Parse(m.BaseURL)
	if err != nil {
		return nil, err
	}
	base := strings.TrimRight(address.Path, "/")
	if m.API == AnthropicMessages { // People write this URL both with and without its version.
		base = strings.TrimSuffix(base, "/v1") + "/v1"
	}
	address.Path = base + path
	address.RawPath = ""
	return address, nil
}

// Authorize puts the key where the model's API wants it, and adds the model's headers.
func (m Model) Authorize(header http.Header) {
	switch {
	case m.APIKey == "":
	case m.API == AnthropicMessages:
		header.Set("X-Api-Key", m.APIKey)
	case m.API == GoogleGenerativeAI:
		header.Set("X-Goog-Api-Key", m.APIKey)
	default:
		header.Set("Authorization", "Bearer "+m.APIKey)
	}
	for name, value := range m.Headers {
		header.Set(name, value)
	}
}
