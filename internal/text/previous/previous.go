// Package previous puts the output of earlier work into a prompt.
package previous

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// placeholder also matches the escaped form, which has its braces doubled.
var placeholder = regexp.MustCompile(`\{\{previous(\.[^{}\s]+)?\}\}|\{previous(\.[^{}\s]+)?\}`)

// Output is the final text of a Turn.
type Output struct {
	Name, Text string
	// Cut says that Text is only its beginning.
	Cut bool
}

// Expand replaces {previous} with all outputs, as paragraphs, and {previous.NAME} with one. What it puts
// in is not looked at again.
func Expand(prompt string, outputs []Output) (expanded string, err error) {
	expanded = placeholder.ReplaceAllStringFunc(prompt, func(match string) string {
		inner := match[1 : len(match)-1]
		if strings.HasPrefix(inner, "{") {
			return inner
		}
		chosen := outputs
		if _, name, named := strings.Cut(inner, "."); named {
			if chosen = slices.DeleteFunc(slices.Clone(outputs), func(o Output) bool { return o.Name != name }); len(chosen) == 0 {
				err = cmp.Or(err, fmt.Errorf("%s names nothing that comes before; for the text itself, write {%[1]s}", match))
			}
		}
		texts := make([]string, len(chosen))
		for i, output := range chosen {
			if texts[i] = output.Text; output.Cut {
				err = cmp.Or(err, fmt.Errorf("the output of Turn %q was cut, so %s would be only its beginning", output.Name, match))
			}
		}
		return strings.Join(texts, "\n\n")
	})
	return expanded, err
}
