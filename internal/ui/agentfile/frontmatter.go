package agentfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

var (
	opening = regexp.MustCompile(`(?m)\A\s*?^([ \t]*)---[ \t]*\n`)
	// fieldStart knows the fields by name, since the examples in a description have lines such as "user: …".
	fieldStart = regexp.MustCompile(`(?mi)^(name|description|tools|allowed[-_]?tools|disallowed[-_]?tools|model|thinking|effort|color|permission[-_]?mode|` +
		`max[-_]?turns|skills|mcp[-_]?servers|hooks|memory|background|isolation)[ \t]*:`)
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// split returns the frontmatter's fields and the body.
func split(file io.Reader) (fields map[string]any, body string, err error) {
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, "", err
	case len(content) > maxFileBytes:
		return nil, "", errors.New("it is over 1 MiB")
	case !utf8.Valid(content):
		return nil, "", errors.New("it is not UTF-8; save it as that")
	}
	frontmatter, body, found := fenced(lineEnds.Replace(string(content)))
	if !found {
		return nil, "", errors.New("it does not begin with frontmatter: a line ---, then fields such as name and description, then ---")
	}
	if fields, err = parse(frontmatter); err != nil {
		fields, err = looseFields(frontmatter)
	}
	if text, _ := fields["description"].(string); text != "" { // YAML takes the rest for a comment.
		if line := regexp.MustCompile(`(?m)^description: *(` + regexp.QuoteMeta(text) + ` +#.*)$`).FindStringSubmatch(frontmatter); line != nil {
			fields["description"] = line[1]
		}
	}
	return fields, strings.TrimSpace(body), err
}

// fenced takes a --- that is indented further than the first for part of a field.
func fenced(content string) (frontmatter, body string, found bool) {
	start := opening.FindStringSubmatch(content)
	if start == nil {
		return "", "", false
	}
	parts := regexp.MustCompile(fmt.Sprintf(`(?m)^[ \t]{0,%d}---[ \t]*$`, min(len(start[1]), 80))).Split(content[len(start[0]):], 2)
	return parts[0], parts[len(parts)-1], len(parts) == 2
}

// parse keeps each scalar as it is written, so that 007 is no number and no is a word.
func parse(text string) (map[string]any, error) {
	var nodes map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text), &nodes); err != nil {
		return nil, err
	}
	fields := map[string]any{}
	for key, node := range nodes {
		var value any
		if node.Kind == yaml.ScalarNode && node.Tag != "!!null" {
			value = node.Value
		} else if err := node.Decode(&value); err != nil {
			return nil, err
		}
		fields[key] = value
	}
	return fields, nil
}

// looseFields reads frontmatter that is not YAML, as Claude Code's own often is not: a field that does
// not parse by itself is plain text.
func looseFields(frontmatter string) (map[string]any, error) {
	starts := fieldStart.FindAllStringSubmatchIndex(frontmatter, -1)
	if starts == nil {
		return nil, errors.New("its frontmatter has no field such as name or description")
	}
	fields := map[string]any{}
	for i, start := range starts {
		end := len(frontmatter)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		key, text := frontmatter[start[2]:start[3]], frontmatter[start[1]:end]
		if _, repeated := fields[key]; repeated {
			return nil, fmt.Errorf("its frontmatter has %s twice; remove one", key)
		}
		parsed, err := parse(key + ": " + text)
		if err != nil || len(parsed) > 1 && strings.EqualFold(key, "description") {
			parsed = map[string]any{key: strings.TrimSpace(text)}
		}
		maps.Copy(fields, parsed)
	}
	return fields, nil
}
