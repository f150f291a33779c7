// Package skills checks a skill before an engine gets it, because Pi silently skips a bad one.
package skills

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/text/frontmatter"
)

// File is what makes a directory a skill.
const File = "SKILL.md"

// Check returns the description in a skill's file, and its name, which may be empty. Like Pi, it takes both at any
// length and with any characters.
func Check(content []byte) (name, description string, err error) {
	document, err := frontmatter.Parse(string(content))
	if err != nil {
		return "", "", err
	}
	description = strings.TrimSpace(field(document, "description"))
	if description == "" {
		return "", "", errors.New("its frontmatter has no description, by which the model would choose it")
	}
	return field(document, "name"), description, nil
}

// field ignores the case of the name, but prefers lower case.
func field(document frontmatter.Document, name string) string {
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(document.Fields))) {
		if strings.EqualFold(key, name) {
			text, _ := document.Fields[key].(string)
			return text
		}
	}
	return ""
}
