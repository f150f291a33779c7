// Package frontmatter reads the YAML fields at the top of a Markdown file.
package frontmatter

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document is a file with frontmatter.
type Document struct {
	Fields map[string]any
	Body   string
}

var errMissing = errors.New("it does not begin with frontmatter: a line ---, then fields such as name and description, then ---")

var (
	strictOpening = regexp.MustCompile(`\A\x{FEFF}?---[ \t]*\r?\n`)
	strictClosing = regexp.MustCompile(`\r?\n---`)
)

// Parse reads frontmatter as Pi reads a skill's: it must begin on the first line, and be valid YAML. It returns only
// the fields that YAML takes for text. Of a repeated field it returns the last value.
func Parse(content string) (Document, error) {
	header, body, err := split(content, strictOpening, strictClosing)
	if err != nil {
		return Document{}, err
	}
	nodes, err := decode(header, true)
	if err != nil {
		return Document{}, fmt.Errorf("its frontmatter is not YAML (quote a value that holds a colon): %w", err)
	}
	fields := map[string]any{}
	for key, node := range nodes {
		var text string
		if tag := node.ShortTag(); (tag == "!!str" || tag == "!!timestamp") && node.Decode(&text) == nil {
			fields[key] = text
		}
	}
	return Document{Fields: fields, Body: body}, nil
}

// split returns the text between the two fences, and the text after them.
func split(content string, opening, closing *regexp.Regexp) (header, body string, err error) {
	fence := opening.FindString(content)
	parts := closing.Split(content[len(fence):], 2)
	if fence == "" || len(parts) < 2 {
		return "", "", errMissing
	}
	return parts[0], strings.TrimSpace(parts[1]), nil
}

// decode returns the fields of a YAML mapping. A repeated field is an error, unless lastWins is set.
func decode(header string, lastWins bool) (map[string]yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(header), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	root := document.Content[0]
	if lastWins && root.Kind == yaml.MappingNode {
		root.Content = withoutRepeats(root.Content)
	}
	var nodes map[string]yaml.Node
	err := root.Decode(&nodes)
	return nodes, err
}

// withoutRepeats takes alternating keys and values, and keeps the last pair with each key.
func withoutRepeats(pairs []*yaml.Node) []*yaml.Node {
	var kept []*yaml.Node
	seen := map[string]bool{}
	for i := len(pairs) - 2; i >= 0; i -= 2 {
		if !seen[pairs[i].Value] {
			seen[pairs[i].Value] = true
			kept = append(kept, pairs[i], pairs[i+1])
		}
	}
	return kept
}
