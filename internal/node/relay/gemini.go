package relay

import (
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

var geminiStopReasons = map[string]stopReason{
	"stop": done, "max_tokens": cutOff, "continuation": cutOff,
	"safety": refused, "recitation": refused, "blocklist": refused, "prohibited_content": refused, "spii": refused, "language": refused,
}

// geminiReader follows Google's API, whose stream has no last event.
type geminiReader struct{ *answer }

func newGeminiReader(_ engine.Model, a *answer) reader { return geminiReader{a} }

func (geminiReader) sawLastEvent() bool { return false }
func (geminiReader) finish() []event    { return nil }

func (r geminiReader) read(e event) (event, []piece, *failure) {
	if string(e.data) == doneMark {
		return event{}, nil, nil
	}
	data := gjson.ParseBytes(e.data)
	if usage := data.Get("usageMetadata"); usage.Exists() {
		cached := usage.Get("cachedContentTokenCount").Int()
		r.usage = events.Usage{
			InputTokens:     max(usage.Get("promptTokenCount").Int()-cached, 0),
			CacheReadTokens: cached,
			OutputTokens:    usage.Get("candidatesTokenCount").Int() + usage.Get("thoughtsTokenCount").Int(),
		}
	}
	if why := data.Get("promptFeedback.blockReason").Str; why != "" {
		return event{}, nil, failuref(declined, "the prompt was blocked for %q", why)
	}

	const parts = "candidates.0.content.parts"
	var pieces []piece
	for i, part := range data.Get(parts).Array() {
		path := fmt.Sprint(parts, ".", i, ".text")
		switch {
		case part.Get("functionCall").Exists():
			r.calls++
			r.bytes += len(part.Get("functionCall").Raw)
		case part.Get("thought").Bool():
			pieces = append(pieces, pieceAt(data, path, "thinking")...)
		default:
			pieces = append(pieces, pieceAt(data, path, "text")...)
			r.addText(part.Get("text").Str)
		}
	}
	if raw := data.Get("candidates.0.finishReason").Str; raw != "" {
		r.setStopReason(raw, geminiStopReasons)
	}
	return event{data: e.data}, pieces, nil
}
