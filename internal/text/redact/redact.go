// Package redact keeps secrets out of text, whole or in a stream.
package redact

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

// MinLength is the length of the shortest secret. Anything shorter is a dummy such as "ollama" or
// "none", and replacing it would damage ordinary text.
const MinLength = 8

// Secrets is a set of values to hide. Its zero value hides nothing.
type Secrets struct {
	// spellings are sorted longest first, so that a secret which begins with another is hidden whole.
	spellings []string
}

// New hides each value as it is, and as JSON or a URL would spell it.
func New(values ...string) Secrets {
	var spellings []string
	for _, value := range values {
		if len(value) >= MinLength {
			quoted, _ := json.Marshal(value) // A string always encodes.
			spellings = append(spellings, value, string(quoted[1:len(quoted)-1]), url.QueryEscape(value))
		}
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return Secrets{spellings: slices.Compact(spellings)}
}

// In reports whether the text holds a secret.
func (s Secrets) In(text string) bool {
	return slices.ContainsFunc(s.spellings, func(secret string) bool { return strings.Contains(text, secret) })
}

// String returns the text with each secret replaced.
func (s Secrets) String(text string) string {
	if !s.In(text) {
		return text
	}
	clean, _ := s.scan(text, true)
	return clean
}

// JSON replaces secrets in the keys and strings of a document, however those are escaped.
func (s Secrets) JSON(document json.RawMessage) (json.RawMessage, error) {
	return rewrite(document, s.String)
}

func rewrite(document []byte, replace func(string) string) ([]byte, error) {
	decoder := json.NewDecoder(strings.NewReader(string(document)))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(walk(value, replace))
}

func walk(value any, replace func(string) string) any {
	switch value := value.(type) {
	case string:
		return replace(value)
	case []any:
		for i := range value {
			value[i] = walk(value[i], replace)
		}
	case map[string]any:
		clean := make(map[string]any, len(value))
		for key, member := range value {
			clean[replace(key)] = walk(member, replace)
		}
		return clean
	}
	return value
}

// scan replaces secrets from left to right. Unless the text is complete, it stops where the rest
// could be the beginning of a secret.
func (s Secrets) scan(text string, complete bool) (clean, rest string) {
	var out strings.Builder
next:
	for text != "" {
		for _, secret := range s.spellings {
			if strings.HasPrefix(text, secret) {
				out.WriteString(Mark)
				text = text[len(secret):]
				continue next
			}
			if !complete && strings.HasPrefix(secret, text) {
				break next
			}
		}
		out.WriteByte(text[0])
		text = text[1:]
	}
	return out.String(), text
}

// Stream redacts text that arrives in pieces, with the same result wherever it was split.
type Stream struct {
	Secrets Secrets
	held    string
}

// Push returns as much as is safe to show after this piece.
func (s *Stream) Push(piece string) string {
	var clean string
	clean, s.held = s.Secrets.scan(s.held+piece, false)
	return clean
}

// Flush returns what was held back, once the text is complete.
func (s *Stream) Flush() string {
	clean := s.Secrets.String(s.held)
	s.held = ""
	return clean
}

// Holding reports whether the text so far ends in what may be the beginning of a secret.
func (s *Stream) Holding() bool { return s.held != "" }
