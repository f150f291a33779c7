// Package tools is what the builtin engine offers a model: files and a shell.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/pkg/engine"
)

// Tool is something that a model can call.
type Tool struct {
	llm.Tool
	// Sequential keeps any other call of the same message from running beside one of this tool.
	Sequential bool
	// Ask says that each call waits for the user's decision.
	Ask bool
	// Bounded says that the tool bounds its results itself.
	Bounded bool
	// Bind checks a call. Its error tells the model what to correct.
	Bind func(call *llm.Call) (Action, error)
}

// Action is a call that is ready to run.
type Action struct {
	// File is the real path of the one file that it reads or changes, if there is one.
	File string
	// Run returns the result, or an error whose text is the failed result.
	Run func(context.Context) (engine.ToolResult, error)
}

var schemaReference = regexp.MustCompile(`"\$(ref|dynamicRef|recursiveRef)"`)

// compiledSchemas caches the schemas of piloop's own tools, from their text to *jsonschema.Resolved.
var compiledSchemas sync.Map

// define makes a tool whose arguments are checked against its schema and decoded.
func define[Arguments any](name, description, schema string, bind func(Arguments) (Action, error)) Tool {
	return defineWith(func(map[string]any) {}, name, description, schema, bind)
}

// defineWith is define, for a tool that also accepts a form of arguments that its schema does not show. reshape
// converts that form.
func defineWith[Arguments any](reshape func(map[string]any), name, description, schema string, bind func(Arguments) (Action, error)) Tool {
	return Tool{Tool: llm.Tool{Name: name, Description: description, Schema: schema}, Bind: func(call *llm.Call) (Action, error) {
		compiled, err := compileCached(schema)
		if err != nil {
			return Action{}, err
		}
		var arguments Arguments
		if err := decode(call, compiled, reshape, &arguments); err != nil {
			return Action{}, err
		}
		return bind(arguments)
	}}
}

// FromNode makes a tool that the node agent runs.
func FromNode(tool engine.NodeTool, node engine.Node) Tool {
	return Tool{
		Tool:       llm.Tool{Name: tool.Name, Description: tool.Description, Schema: string(tool.Schema)},
		Sequential: tool.Sequential,
		Ask:        tool.Ask,
		Bounded:    true,
		Bind: func(call *llm.Call) (Action, error) {
			input, err := nodeToolInput(call, string(tool.Schema))
			if err != nil {
				return Action{}, err
			}
			return Action{Run: func(ctx context.Context) (engine.ToolResult, error) {
				return node.Call(ctx, tool.Name, call.UseID, input), nil
			}}, nil
		},
	}
}

// nodeToolInput returns the arguments as the model has written them, unless they fit the schema only when coerced.
func nodeToolInput(call *llm.Call, schema string) ([]byte, error) {
	arguments, err := parse(call)
	if err != nil {
		return nil, err
	}
	compiled := compileUntrusted(schema)
	if compiled == nil || validate(compiled, arguments) == nil {
		return call.Object(), nil
	}
	coerce(arguments, compiled.Schema())
	if err := validate(compiled, arguments); err != nil {
		return nil, err
	}
	return json.Marshal(arguments)
}

// compileUntrusted returns nil for a schema that cannot be compiled or has references, whose cycles would overflow the
// validator's stack. Such a tool has to check its arguments itself.
func compileUntrusted(text string) *jsonschema.Resolved {
	if schemaReference.MatchString(text) {
		return nil
	}
	compiled, err := compile(text)
	if err != nil {
		return nil
	}
	return compiled
}

func compileCached(text string) (*jsonschema.Resolved, error) {
	if cached, found := compiledSchemas.Load(text); found {
		return cached.(*jsonschema.Resolved), nil
	}
	compiled, err := compile(text)
	if err != nil {
		return nil, err
	}
	compiledSchemas.Store(text, compiled)
	return compiled, nil
}

func compile(text string) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, err
	}
	schema.Schema = "" // The validator refuses any draft but its own, though tools use little that differs.
	return schema.Resolve(nil)
}

func parse(call *llm.Call) (map[string]any, error) {
	if call.Input == "" {
		return map[string]any{}, nil
	}
	var arguments map[string]any
	err := json.Unmarshal([]byte(call.Input), &arguments)
	if err == nil && arguments == nil {
		err = errors.New("they are null")
	}
	if err != nil {
		return nil, fmt.Errorf("the arguments are not a JSON object: %w", err)
	}
	return arguments, nil
}

func validate(schema *jsonschema.Resolved, arguments map[string]any) error {
	if err := schema.Validate(arguments); err != nil {
		return fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
	}
	return nil
}

func decode(call *llm.Call, schema *jsonschema.Resolved, reshape func(map[string]any), into any) error {
	arguments, err := parse(call)
	if err != nil {
		return err
	}
	coerce(arguments, schema.Schema())
	reshape(arguments)
	dropUnknown(arguments, schema.Schema())
	if err := validate(schema, arguments); err != nil {
		return err
	}
	known, _ := json.Marshal(arguments) // It was decoded from JSON.
	return json.Unmarshal(known, into)
}
