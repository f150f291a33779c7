package relay

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

// dialect is what the relay knows of one API.
type dialect struct {
	// pathSuffix ends the path of a model request.
	pathSuffix string
	newReader  func(engine.Model, *answer) reader
	// errorEvent ends an answer that has begun, in a form for which the API's clients report the message.
	errorEvent func(message string) event
}

// reader follows one answer.
type reader interface {
	// read adds an event to the answer. It returns the event in the form that engines need, and the pieces in it.
	// An event with no data is not passed on.
	read(event) (event, []piece, *failure)
	sawLastEvent() bool
	// finish completes the answer, and returns its closing events.
	finish() []event
}

// gapFiller is a reader for a dialect in which some servers leave events out.
type gapFiller interface {
	// missingBefore returns the event that engines need ahead of this event, and false if they need none.
	missingBefore(event) (event, bool)
}

var dialects = map[string]dialect{
	engine.OpenAICompletions: {
		pathSuffix: "/chat/completions",
		newReader:  newCompletionsReader,
		errorEvent: func(message string) event { return event{data: encode(errorBody(message))} },
	},
	engine.OpenAIResponses: {
		pathSuffix: "/responses",
		newReader:  newResponsesReader,
		errorEvent: func(message string) event {
			return event{name: "error", data: encode(object{"type": "error", "code": "relay_error", "message": message})}
		},
	},
	engine.AnthropicMessages: {
		pathSuffix: "/messages",
		newReader:  newMessagesReader,
		errorEvent: func(message string) event { return event{name: "error", data: encode(errorBody(message))} },
	},
	engine.GoogleGenerativeAI: {
		pathSuffix: ":streamGenerateContent",
		newReader:  newGeminiReader,
		errorEvent: func(message string) event {
			// Google's client ignores an error within a stream, but reports a blocked prompt.
			return event{data: encode(object{"promptFeedback": object{"blockReason": "OTHER", "blockReasonMessage": message}})}
		},
	},
}

// path returns the path of the model's requests, below its base URL.
func (d dialect) path(model engine.Model) string {
	if model.API == engine.GoogleGenerativeAI {
		return "/models/" + strings.TrimPrefix(model.ID, "models/") + d.pathSuffix
	}
	return d.pathSuffix
}

// pieceAt returns the text at a path as a piece of a block, if there is any text.
func pieceAt(document gjson.Result, path, block string) []piece {
	if text := document.Get(path).Str; text != "" {
		return []piece{{block: block, path: path, text: text}}
	}
	return nil
}

// normaliseToolName changes the name at a path into a name that providers accept in later requests.
// gpt-oss, for example, lets its markup run into the name.
func normaliseToolName(document, path string) string {
	given := gjson.Get(document, path).Str
	beforeMarkup, _, _ := strings.Cut(given, "<|")
	name := engine.FitToolName(cmp.Or(beforeMarkup, given))
	if name == given {
		return document
	}
	return set(document, path, name)
}
