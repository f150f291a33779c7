// Package clip shortens text without splitting a character.
package clip

import (
	"fmt"
	"unicode/utf8"
)

// Head returns at most the first limit bytes.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// Middle returns at most limit bytes. It keeps both ends, where a long output has its command and
// its error, and says how much is missing between them.
func Middle(text string, limit int) string {
	const roomForMark = 48
	if len(text) <= limit {
		return text
	}
	keep := max(limit-roomForMark, 0) / 2
	head := Head(text, keep)
	tail := text[len(text)-keep:]
	for tail != "" && !utf8.RuneStart(tail[0]) {
		tail = tail[1:]
	}
	return fmt.Sprintf("%s\n[… %d bytes cut …]\n%s", head, len(text)-len(head)-len(tail), tail)
}
