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
	// Run returns the result, or an error that is the result.
	Run func(context.Context) (engine.ToolResult, error)
}

var reference = regexp.MustCompile(`"\$(ref|dynamicRef|recursiveRef)"`)

// schemas has those of piloop's own tools, compiled.
var schemas sync.Map

// define makes a tool whose arguments are checked against its schema and decoded.
func define[Arguments any](name, description, schema string, bind func(Arguments) (Action, error)) Tool {
	return defineWith(func(map[string]any) {}, name, description, schema, bind)
}

// defineWith is define, for a tool that also takes a form of arguments which its schema does not show.
func defineWith[Arguments any](reshape func(map[string]any), name, description, schema string, bind func(Arguments) (Action, error)) Tool {
	return Tool{Tool: llm.Tool{Name: name, Description: description, Schema: schema}, Bind: func(call *llm.Call) (Action, error) {
		compiled, found := schemas.Load(name)
		if !found {
			var err error
			if compiled, err = compile(schema); err != nil {
				return Action{}, err
			}
			schemas.Store(name, compiled)
		}
		var arguments Arguments
		if err := decode(call, compiled.(*jsonschema.Resolved), reshape, &arguments); err != nil {
			return Action{}, err
		}
		return bind(arguments)
	}}
}

// Foreign makes a tool that runs elsewhere. It gets its arguments as the model has written them, unless they
// fit only once they are coerced. If its schema cannot be understood here, or has references, whose cycles
// would overflow the validator's stack, it is left to check them itself.
func Foreign(declared llm.Tool, run func(ctx context.Context, useID string, input []byte) engine.ToolResult) Tool {
	return Tool{Tool: declared, Bounded: true, Bind: func(call *llm.Call) (Action, error) {
		input := call.Object()
		arguments, err := parse(call)
		compiled, unfit := compile(declared.Schema)
		if err == nil && unfit == nil && !reference.MatchString(declared.Schema) && validate(compiled, arguments) != nil {
			coerce(arguments, compiled.Schema())
			input, _ = json.Marshal(arguments) // It has just been JSON.
			err = validate(compiled, arguments)
		}
		return Action{Run: func(ctx context.Context) (engine.ToolResult, error) { return run(ctx, call.UseID, input), nil }}, err
	}}
}

func compile(text string) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, err
	}
	schema.Schema = "" // The validator refuses any draft but its own, though tools use little that differs.
	return schema.Resolve(nil)
}

func parse(call *llm.Call) (arguments map[string]any, err error) {
	if call.Input == "" {
		return map[string]any{}, nil
	}
	if err = json.Unmarshal([]byte(call.Input), &arguments); err == nil && arguments == nil {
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
	known, _ := json.Marshal(arguments) // It has just been JSON.
	return json.Unmarshal(known, into)
}
