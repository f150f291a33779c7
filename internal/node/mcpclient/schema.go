package mcpclient

import (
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
// The result may allow more than the original, which the server still enforces.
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

// parameters gathers the properties of a schema, and of the schemas that it is composed of.
type parameters struct {
	top, properties object
	required        []any
}

// add merges in a part of the schema. always is false if the part is one of several alternatives.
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
func (p *parameters) resolve(reference any) any {
	text, _ := reference.(string)
	path, local := strings.CutPrefix(text, "#/")
	if !local {
		return nil
	}
	var found any = p.top
	for key := range strings.SplitSeq(path, "/") {
		within, _ := found.(object)
		found = within[key]
	}
	return found
}

// propertyName matches the names that Anthropic takes, at any depth. Any other name fails the whole request.
var propertyName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

// refusedProperties lists the names in a schema that propertyName does not match.
func refusedProperties(schema any) []string {
	var refused []string
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			refused = append(refused, refusedProperties(item)...)
		}
	case object:
		for _, keyword := range slices.Sorted(maps.Keys(schema)) {
			refused = append(refused, refusedUnder(keyword, schema[keyword])...)
		}
	}
	return refused
}

func refusedUnder(keyword string, value any) []string {
	switch keyword {
	case "const", "enum", "default", "examples": // These hold data, and no schemas.
		return nil
	case "properties":
		var refused []string
		properties, _ := value.(object)
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			if !propertyName.MatchString(name) {
				refused = append(refused, name)
			}
			refused = append(refused, refusedProperties(properties[name])...)
		}
		return refused
	}
	return refusedProperties(value)
}
