package tools

import (
	"fmt"
	"strings"

	"github.com/piloop/piloop/internal/text/clip"
)

// A result has at most this much, so that one call cannot fill the context.
const (
	maxLines = 2000
	maxBytes = 50 << 10
	// roomForNotes is for a tool's note that it has cut its result.
	roomForNotes = 1 << 10
)

// page collects lines up to the limits.
type page struct {
	text  strings.Builder
	lines int
	limit int
	// full says that a line was refused.
	full bool
}

func newPage(limit int) *page {
	if limit <= 0 || limit > maxLines {
		limit = maxLines
	}
	return &page{limit: limit}
}

// add reports whether there was room.
func (p *page) add(line string) bool {
	if p.full || p.lines == p.limit || p.text.Len()+len(line) > maxBytes {
		p.full = true
		return false
	}
	p.text.WriteString(line)
	p.lines++
	return true
}

func (p *page) list(ifEmpty string) string {
	switch {
	case p.full:
		return withNote(p.text.String(), "There are more than these %d. Narrow the search, or raise limit, up to %d lines or %d KB.",
			p.lines, maxLines, maxBytes>>10)
	case p.lines == 0:
		return ifEmpty
	}
	return p.text.String()
}

// withNote adds a note in brackets, after a blank line if there is any text.
func withNote(text, format string, args ...any) string {
	return strings.TrimPrefix(strings.TrimSuffix(text, "\n")+"\n\n", "\n\n") + "[" + fmt.Sprintf(format, args...) + "]"
}

// Fit makes a result acceptable to a provider: valid UTF-8, not empty, and of bounded size.
func (t Tool) Fit(result string) string {
	result = strings.ToValidUTF8(result, "\uFFFD")
	switch {
	case strings.TrimSpace(result) == "":
		return "(no output)"
	case t.Bounded:
		return result
	}
	return clip.Middle(result, maxBytes+roomForNotes)
}
