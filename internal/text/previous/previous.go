// Package previous puts the output of earlier work into a prompt.
package previous

import (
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
	// Cut is true if Text is only the beginning of the output.
	Cut bool
}

// Expand replaces {previous} with all outputs, as paragraphs, and {previous.NAME} with one output.
// Placeholders within an output stay as they are. It fails at the first placeholder that cannot be replaced.
func Expand(prompt string, outputs []Output) (string, error) {
	var expanded strings.Builder
	end := 0
	for _, match := range placeholder.FindAllStringIndex(prompt, -1) {
		replacement, err := replace(prompt[match[0]:match[1]], outputs)
		if err != nil {
			return "", err
		}
		expanded.WriteString(prompt[end:match[0]])
		expanded.WriteString(replacement)
		end = match[1]
	}
	expanded.WriteString(prompt[end:])
	return expanded.String(), nil
}

func replace(match string, outputs []Output) (string, error) {
	inner := match[1 : len(match)-1]
	if strings.HasPrefix(inner, "{") {
		return inner, nil
	}
	if _, name, hasName := strings.Cut(inner, "."); hasName {
		outputs = slices.DeleteFunc(slices.Clone(outputs), func(o Output) bool { return o.Name != name })
		if len(outputs) == 0 {
			return "", fmt.Errorf("%s names nothing that comes before; for the text itself, write {%[1]s}", match)
		}
	}
	var texts []string
	for _, output := range outputs {
		if output.Cut {
			return "", fmt.Errorf("the output of Turn %q was cut, so %s would be only its beginning", output.Name, match)
		}
		texts = append(texts, output.Text)
	}
	return strings.Join(texts, "\n\n"), nil
}
