// Package pieces makes and splits random text, for property tests. Ginkgo prints the seed of a run,
// and -ginkgo.seed repeats it.
package pieces

import (
	"math/rand/v2"
	"strings"
)

// Source makes the same choices for the same seed.
type Source struct{ *rand.Rand }

// Seeded returns a Source.
func Seeded(seed int64) Source { return Source{rand.New(rand.NewPCG(uint64(seed), 0))} }

// Text joins up to most of the parts, picked at random.
func (s Source) Text(most int, parts ...string) string {
	var text strings.Builder
	for range s.IntN(most + 1) {
		text.WriteString(parts[s.IntN(len(parts))])
	}
	return text.String()
}

// Split cuts the text at random bytes.
func (s Source) Split(text string) []string {
	var pieces []string
	for longest := 1 + s.IntN(12); text != ""; {
		n := min(len(text), 1+s.IntN(longest))
		pieces = append(pieces, text[:n])
		text = text[n:]
	}
	return pieces
}

// Filter transforms text that arrives in pieces.
type Filter interface {
	Push(piece string) string
	Flush() string
}

// Through splits the text, and returns all that the filter makes of it.
func (s Source) Through(filter Filter, text string) string {
	var out strings.Builder
	for _, piece := range s.Split(text) {
		out.WriteString(filter.Push(piece))
	}
	return out.String() + filter.Flush()
}
