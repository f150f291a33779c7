package frontmatter

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	lenientOpening = regexp.MustCompile(`(?m)\A\s*?^([ \t]*)---[ \t]*\n`)
	lineEnds       = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// ParseLenient reads frontmatter as people write it for Claude Code's agents. It may follow blank lines, and need not
// be valid YAML. Every scalar stays the text that was written, so 007 is not a number.
//
// Where the frontmatter is not YAML, only a line that matches fieldStart begins a field. Its first group is the name.
func ParseLenient(content string, fieldStart *regexp.Regexp) (Document, error) {
	content = lineEnds.Replace(content)
	header, body, err := split(content, lenientOpening, lenientClosing(content))
	if err != nil {
		return Document{}, err
	}
	fields, err := decodeAsWritten(header)
	if err != nil {
		fields, err = decodeEachField(header, fieldStart)
	}
	if err != nil {
		return Document{}, err
	}
	restoreDescription(fields, header)
	return Document{Fields: fields, Body: body}, nil
}

// lenientClosing does not match a --- that is indented further than the opening fence, which is part of a field.
func lenientClosing(content string) *regexp.Regexp {
	const maxIndent = 80
	indent := 0
	if opening := lenientOpening.FindStringSubmatch(content); opening != nil {
		indent = min(len(opening[1]), maxIndent)
	}
	return regexp.MustCompile(fmt.Sprintf(`(?m)^[ \t]{0,%d}---[ \t]*$`, indent))
}

func decodeAsWritten(header string) (map[string]any, error) {
	nodes, err := decode(header, false)
	if err != nil {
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

// decodeEachField reads frontmatter that is not YAML as a whole. A field that is not YAML by itself is plain text.
func decodeEachField(header string, fieldStart *regexp.Regexp) (map[string]any, error) {
	starts := fieldStart.FindAllStringSubmatchIndex(header, -1)
	if starts == nil {
		return nil, errors.New("its frontmatter has no field such as name or description")
	}
	fields := map[string]any{}
	for i, start := range starts {
		end := len(header)
		if i+1 < len(starts) {
			end = starts[i+1][0]
		}
		key := header[start[2]:start[3]]
		text := header[start[1]:end]
		if _, repeated := fields[key]; repeated {
			return nil, fmt.Errorf("its frontmatter has %s twice; remove one", key)
		}
		parsed, err := decodeAsWritten(key + ": " + text)
		// The examples in a description have lines such as "user: …", which YAML takes for further fields.
		if err != nil || len(parsed) > 1 && strings.EqualFold(key, "description") {
			parsed = map[string]any{key: strings.TrimSpace(text)}
		}
		maps.Copy(fields, parsed)
	}
	return fields, nil
}

// restoreDescription puts back the part of a description from a # on, which YAML takes for a comment.
func restoreDescription(fields map[string]any, header string) {
	text, _ := fields["description"].(string)
	if text == "" {
		return
	}
	wholeLine := regexp.MustCompile(`(?m)^description: *(` + regexp.QuoteMeta(text) + ` +#.*)$`)
	if match := wholeLine.FindStringSubmatch(header); match != nil {
		fields["description"] = match[1]
	}
}
