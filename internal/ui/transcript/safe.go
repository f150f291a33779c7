package transcript

import (
	"fmt"
	"strings"
	"unicode"
)

// Safe returns text that a terminal can only display. Each character that could move the cursor,
// begin an escape sequence or reorder a line is spelled out. It maps each character alone, so text
// can be made safe in pieces.
func Safe(text string) string {
	return spellOut(strings.ReplaceAll(text, "\r", ""), `\x%02x`, unsafe)
}

// Exact is Safe for text of which every character matters, such as a command to approve. It also spells out carriage returns,
// and the characters that have no width or look like a space.
func Exact(text string) string {
	return spellOut(text, `\x%02x`, func(r rune) bool { return unsafe(r) || r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Z) })
}

// SafeJSON does the same to a JSON document, whose meaning stays as it is.
func SafeJSON(document []byte) string { return spellOut(string(document), `\u%04x`, unsafe) }

func spellOut(text, asciiFormat string, hidden func(rune) bool) string {
	if plainASCII(text) {
		return text
	}
	text = strings.ToValidUTF8(text, "\uFFFD")
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		switch {
		case !hidden(r):
			safe.WriteRune(r)
		case r <= unicode.MaxASCII:
			fmt.Fprintf(&safe, asciiFormat, r)
		default:
			fmt.Fprintf(&safe, `\u%04x`, r)
		}
	}
	return safe.String()
}

// plainASCII is the common case, which is many times faster to check.
func plainASCII(text string) bool {
	for i := range len(text) {
		if c := text[i]; (c < ' ' || c > '~') && c != '\n' {
			return false
		}
	}
	return true
}

func unsafe(r rune) bool {
	overridesDirection := '\u202a' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069'
	return unicode.IsControl(r) && r != '\n' && r != '\t' || overridesDirection
}
