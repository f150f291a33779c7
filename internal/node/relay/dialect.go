package relay

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/piloop/piloop/pkg/engine"
)

// dialect is what the relay knows of one API.
type dialect struct {
	// action ends the path of a model request.
	action    string
	newReader func(engine.Model, *answer) reader
	// errorEvent ends an answer that has begun, such that the API's clients report the message.
	errorEvent func(message string) event
}

// reader follows one answer.
type reader interface {
	// read notes what an event adds to the answer. It returns the event as engines need it, with no data if
	// they must not get it, and the pieces in that.
	read(event) (event, []piece, *failure)
	// over reports whether the answer's last event has come.
	over() bool
	// end completes the answer, and returns the events that the provider has left out.
	end() []event
}

// filler is a reader for a dialect in which servers leave events out.
type filler interface {
	// before returns the event that engines need ahead of this one, with no data if there is none.
	before(event) event
}

var dialects = map[string]dialect{
	engine.OpenAICompletions: {"/chat/completions", newCompletionsReader, func(message string) event {
		return event{data: encode(errorBody(message))}
	}},
	engine.OpenAIResponses: {"/responses", newResponsesReader, func(message string) event {
		return event{"error", encode(object{"type": "error", "code": "relay_error", "message": message})}
	}},
	engine.AnthropicMessages: {"/messages", newMessagesReader, func(message string) event {
		return event{"error", encode(errorBody(message))}
	}},
	engine.GoogleGenerativeAI: {":streamGenerateContent", newGeminiReader, func(message string) event {
		// Google's client passes over an error within a stream.
		return event{data: encode(object{"promptFeedback": object{"blockReason": "OTHER", "blockReasonMessage": message}})}
	}},
}

// path is that of the model's requests, below its base URL.
func (d dialect) path(model engine.Model) string {
	if model.API == engine.GoogleGenerativeAI {
		return "/models/" + strings.TrimPrefix(model.ID, "models/") + d.action
	}
	return d.action
}

// pieceAt returns the text at a path as a piece of a block, if there is any.
func pieceAt(document gjson.Result, path, block string) []piece {
	if text := document.Get(path).Str; text != "" {
		return []piece{{block, path, text}}
	}
	return nil
}

// mendName makes the tool's name at a path one that providers take back. gpt-oss lets its markup run into it.
func mendName(document, path string) string {
	given := gjson.Get(document, path).Str
	name, _, _ := strings.Cut(given, "<|")
	if name = engine.FitToolName(cmp.Or(name, given)); name == given {
		return document
	}
	return set(document, path, name)
}

// These edit JSON in place, which keeps its order and its numbers. Their paths are the relay's own, and always valid.

func set(document, path string, value any) string {
	edited, _ := sjson.Set(document, path, value)
	return edited
}

func setRaw(document, path, raw string) string {
	edited, _ := sjson.SetRaw(document, path, raw)
	return edited
}

func remove(document, path string) string {
	edited, _ := sjson.Delete(document, path)
	return edited
}

func list(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// editEach replaces each item of the list at a path by what edit returns, or drops it for nothing.
func editEach(document, path string, edit func(item gjson.Result) string) string {
	found := gjson.Get(document, path)
	if !found.IsArray() {
		return document
	}
	var items []string
	changed := false
	for _, item := range found.Array() {
		edited := edit(item)
		if changed = changed || edited != item.Raw; edited != "" {
			items = append(items, edited)
		}
	}
	if !changed {
		return document
	}
	return setRaw(document, path, list(items))
}

// dropEach drops the items of the list at a path that are unwanted.
func dropEach(document, path string, unwanted func(item gjson.Result) bool) string {
	return editEach(document, path, func(item gjson.Result) string {
		if unwanted(item) {
			return ""
		}
		return item.Raw
	})
}
