package mcpclient

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

type object = map[string]any

// maxNesting ends the walk through a schema that refers to itself.
const maxNesting = 4

// plainSchema returns a tool's schema as one object with properties, since providers refuse anything else at the top.
// It may allow more than the given one, which the server still holds its callers to.
func plainSchema(given any) object {
	top, _ := given.(object)
	p := parameters{top: top, properties: object{}}
	p.add(top, true, 0)

	schema := object{"type": "object", "properties": p.properties}
	if len(p.required) > 0 {
		schema["required"] = p.required
	}
	// Without $schema, providers would misread one of an older draft.
	for _, key := range []string{"$schema", "patternProperties", "additionalProperties", "$defs", "definitions"} {
		if top[key] != nil {
			schema[key] = top[key]
		}
	}
	return schema
}

// parameters gathers the properties of a schema, and of those that it is made of.
type parameters struct {
	top, properties object
	required        []any
}

// add takes a part that always applies, or one of several alternatives.
func (p *parameters) add(part any, always bool, depth int) {
	schema, _ := part.(object)
	if schema == nil || depth > maxNesting {
		return
	}
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		if other := p.properties[name]; other == nil {
			p.properties[name] = property
		} else if !always && fmt.Sprint(other) != fmt.Sprint(property) {
			p.properties[name] = object{"anyOf": []any{other, property}}
		}
	}
	required, _ := schema["required"].([]any)
	for _, name := range required {
		if name, isText := name.(string); isText && always && !slices.Contains(p.required, any(name)) {
			p.required = append(p.required, name)
		}
	}

	p.add(p.resolve(schema["$ref"]), always, depth+1)
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		parts, _ := schema[keyword].([]any)
		for _, each := range parts {
			p.add(each, always && keyword == "allOf", depth+1)
		}
	}
}

// resolve returns nil for a reference that is not to a part of this schema.
func (p *parameters) resolve(reference any) (found any) {
	text, _ := reference.(string)
	path, local := strings.CutPrefix(text, "#/")
	if !local {
		return nil
	}
	found = p.top
	for key := range strings.SplitSeq(path, "/") {
		within, _ := found.(object)
		found = within[key]
	}
	return found
}

// propertyName is what Anthropic takes, at any depth. It refuses the whole request for any other.
var propertyName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

// refusedProperty returns such another name, quoted, if the schema has one.
func refusedProperty(schema any) (refused string) {
	switch schema := schema.(type) {
	case []any:
		for _, each := range schema {
			refused = cmp.Or(refused, refusedProperty(each))
		}
	case object:
		for _, keyword := range slices.Sorted(maps.Keys(schema)) {
			refused = cmp.Or(refused, refusedUnder(keyword, schema[keyword]))
		}
	}
	return refused
}

func refusedUnder(keyword string, value any) (refused string) {
	switch keyword {
	case "const", "enum", "default", "examples": // These hold data, and no schemas.
		return ""
	case "properties":
		properties, _ := value.(object)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			if !propertyName.MatchString(name) {
				return fmt.Sprintf("%q", name)
			}
			refused = cmp.Or(refused, refusedProperty(properties[name]))
		}
		return refused
	}
	return refusedProperty(value)
}
