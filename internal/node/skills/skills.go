// Package skills checks a skill before an engine gets it, because Pi passes over a bad one in silence.
package skills

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

// File is what makes a directory a skill.
const File = "SKILL.md"

var frontmatter = regexp.MustCompile(`(?s)\A\x{FEFF}?---[ \t]*\r?\n(.*?)\r?\n---`)

// Check returns the name that a skill's file gives it, which may be none, and its description.
// Like Pi, it takes both at any length and in any spelling.
func Check(content []byte) (name, description string, err error) {
	match := frontmatter.FindSubmatch(content)
	if match == nil {
		return "", "", errors.New("it does not begin with frontmatter: a line ---, then name and description, then ---")
	}
	var fields struct{ Name, Description any }
	if err := yaml.Unmarshal(match[1], &fields); err != nil {
		return "", "", fmt.Errorf("its frontmatter is not YAML (quote a value that holds a colon): %w", err)
	}
	name, _ = fields.Name.(string)
	if description, _ = fields.Description.(string); strings.TrimSpace(description) == "" {
		return "", "", errors.New("its frontmatter has no description, by which the model would choose it")
	}
	return name, strings.TrimSpace(description), nil
}
