// Package printable makes text fit for a resource.
//
// kubectl prints YAML by reading a resource's JSON as YAML, in which some characters must not appear. One of them, in one
// object, fails the whole list.
package printable

import (
	"fmt"
	"regexp"
	"strings"
)

var forbidden = regexp.MustCompile(`[\x{7F}-\x{84}\x{86}-\x{9F}\x{FFFE}\x{FFFF}]`)

// Text spells out those characters, as JSON would, and replaces what is not UTF-8.
func Text(text string) string {
	return forbidden.ReplaceAllStringFunc(strings.ToValidUTF8(text, "\uFFFD"), func(character string) string {
		return fmt.Sprintf(`\u%04x`, []rune(character)[0])
	})
}
