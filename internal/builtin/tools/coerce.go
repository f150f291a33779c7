package tools

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"

	"github.com/google/jsonschema-go/jsonschema"
)

// coerce returns the value in the type that its schema wants, where the model's meaning is plain: "5" for 5, a
// list as JSON in a string, or one item for a list of one. It drops null, which models write for what they leave out.
func coerce(value any, schema *jsonschema.Schema) any {
	if schema == nil {
		return value
	}
	if text, isText := value.(string); isText && schema.Type != "string" && schema.Type != "" {
		var parsed any
		if json.Unmarshal([]byte(text), &parsed) == nil && parsed != nil {
			value = parsed
		}
	}
	if item, isObject := value.(map[string]any); isObject && schema.Type == "array" {
		value = []any{item}
	}

	switch value := value.(type) {
	case float64, bool:
		return coerceScalar(value, schema.Type)
	case []any:
		for i := range value {
			value[i] = coerce(value[i], schema.Items)
		}
	case map[string]any:
		for name, member := range value {
			value[name] = coerce(member, schema.Properties[name])
		}
		maps.DeleteFunc(value, func(_ string, member any) bool { return member == nil })
	}
	return value
}

func coerceScalar(value any, wanted string) any {
	number, isNumber := value.(float64)
	switch {
	case wanted == "string" && isNumber:
		text, _ := json.Marshal(number) // It was decoded from JSON.
		return string(text)
	case wanted == "string":
		return fmt.Sprint(value)
	case wanted == "integer" && isNumber:
		return math.Trunc(number)
	case wanted == "boolean" && isNumber && (number == 0 || number == 1):
		return number == 1
	}
	return value
}

// dropUnknown removes the names that the schema lacks. Go would take "Command" for "command", and run something
// other than what a user has approved.
func dropUnknown(value any, schema *jsonschema.Schema) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			if schema.Items != nil {
				dropUnknown(item, schema.Items)
			}
		}
	case map[string]any:
		for name, member := range value {
			if known := schema.Properties[name]; known != nil {
				dropUnknown(member, known)
			} else {
				delete(value, name)
			}
		}
	}
}
