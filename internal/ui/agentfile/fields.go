package agentfile

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/piloop/piloop/internal/text/frontmatter"
)

const maxFileBytes = 1 << 20

// fieldStart knows the fields by name, because the examples in a description have lines such as "user: …".
var fieldStart = regexp.MustCompile(`(?mi)^(name|description|tools|allowed[-_]?tools|disallowed[-_]?tools|model|thinking|effort|` +
	`color|permission[-_]?mode|max[-_]?turns|skills|mcp[-_]?servers|hooks|memory|background|isolation)[ \t]*:`)

// readDocument also takes UTF-16, if the file has a byte-order mark.
func readDocument(file io.Reader) (frontmatter.Document, error) {
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	switch {
	case err != nil:
		return frontmatter.Document{}, err
	case len(content) > maxFileBytes:
		return frontmatter.Document{}, errors.New("it is over 1 MiB")
	case !utf8.Valid(content):
		return frontmatter.Document{}, errors.New("it is not UTF-8; save it as that")
	}
	return frontmatter.ParseLenient(string(content), fieldStart)
}

// fields are the frontmatter's fields that have not been taken yet. A key is a name in lower case, without punctuation.
type fields map[string]field

type field struct {
	// name is spelt as in the file.
	name  string
	value any
}

func newFields(given map[string]any) (fields, error) {
	all := fields{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := notInName.ReplaceAllString(strings.ToLower(name), "")
		if other, taken := all[key]; taken {
			return nil, fmt.Errorf("its frontmatter has %s twice, once as %s; remove or indent one", name, other.name)
		}
		all[key] = field{name, given[name]}
	}
	return all, nil
}

// take removes a field and returns its value, or nil.
func (f fields) take(key string) any {
	value := f[key].value
	delete(f, key)
	return value
}

func (f fields) takeText(key string) string {
	if value := f.take(key); value != nil {
		return strings.TrimSpace(fmt.Sprint(value))
	}
	return ""
}

func (f fields) names() []string {
	var names []string
	for _, key := range slices.Sorted(maps.Keys(f)) {
		names = append(names, f[key].name)
	}
	return names
}
