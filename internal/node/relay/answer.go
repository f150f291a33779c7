package relay

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/piloop/piloop/internal/text/markup"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// MaxAnswerBytes bounds the text, thinking and calls of one answer. Pi must report it, whole or cut off, in a line of 32 MiB.
const MaxAnswerBytes = 31 << 20

// maxMarkupBytes is more than leaked markup can take up, so a longer text has real content.
const maxMarkupBytes = 128 << 10

// stopReason is why an answer has ended, according to the provider.
type stopReason int

const (
	unfinished stopReason = iota
	done
	// doneWithCalls means that the model waits for the results of its calls.
	doneWithCalls
	// cutOff is passed on unchanged, and the engine deals with it.
	cutOff
	refused
	broken
)

// piece is a part of the model's output within one event.
type piece struct {
	// block names what the piece continues, such as the text or the arguments of one call.
	block string
	// path is the piece's JSON path in the event.
	path string
	text string
}

// answer is what a dialect's reader has seen so far.
type answer struct {
	stopReason stopReason
	// rawStopReason is the provider's own word for stopReason.
	rawStopReason string
	// text is the beginning of the text, without thinking.
	text  strings.Builder
	calls int
	bytes int
	usage events.Usage
}

// setStopReason looks up the provider's word. An unknown word means a broken answer, and a refusal is never overridden.
func (a *answer) setStopReason(raw string, known map[string]stopReason) {
	if a.stopReason == refused {
		return
	}
	why, found := known[strings.ToLower(raw)]
	if !found {
		why = broken
	}
	a.stopReason = why
	a.rawStopReason = raw
}

func (a *answer) addText(text string) {
	if a.text.Len() <= maxMarkupBytes {
		a.text.WriteString(text)
	}
}

func (a *answer) addBytes(pieces []piece) {
	for _, p := range pieces {
		a.bytes += len(p.text)
	}
}

// checkSize also bounds heldBytes, the size of the events that the relay has yet to pass on.
func (a *answer) checkSize(heldBytes int) *failure {
	if max(a.bytes, heldBytes/2) > MaxAnswerBytes {
		return failuref(tooLarge, "it is over %d MiB", MaxAnswerBytes>>20)
	}
	return nil
}

// checkComplete returns nil if the answer is good, or is cut off.
func (a *answer) checkComplete() *failure {
	switch {
	case a.stopReason == unfinished:
		return failuref(brokenAnswer, "the stream ended before the answer was complete")
	case a.stopReason == broken:
		return failuref(brokenAnswer, "the answer ended with %q", a.rawStopReason)
	case a.stopReason == refused:
		return failuref(declined, "the answer ended with %q. %s", a.rawStopReason, a.text.String())
	case a.stopReason == cutOff || a.calls > 0:
		return nil
	case a.isEmpty():
		return failuref(emptyAnswer, "the answer was empty")
	case unparsedCall.MatchString(a.text.String()):
		return failuref(brokenAnswer, "the answer is a call that the server has left as text. It needs the model's parser for tool calls")
	case a.stopReason == doneWithCalls:
		return failuref(brokenAnswer, "the answer ended with %q, but has no call", a.rawStopReason)
	}
	return nil
}

// These patterns match the output of a server that does not separate thinking or calls from text.
var (
	inlineThinking = regexp.MustCompile(`(?s)^\s*<think>.*?(</think>|$)`)
	unparsedCall   = regexp.MustCompile(`(?s)^\s*(<think>.*?</think>\s*)?<tool_call>.*</tool_call>\s*$`)
)

func (a *answer) isEmpty() bool {
	text := inlineThinking.ReplaceAllString(a.text.String(), "")
	return a.text.Len() <= maxMarkupBytes && strings.TrimSpace(markup.Strip(text)) == ""
}

// estimateMissingUsage estimates what the provider has not counted. An answer that has not begun costs nothing.
func (a *answer) estimateMissingUsage(request []byte) events.Usage {
	var estimate events.Usage
	if a.bytes == 0 && a.stopReason == unfinished {
		return estimate
	}
	if a.usage.TotalInput() == 0 {
		estimate.InputTokens = estimateTokens(request)
	}
	if a.usage.OutputTokens == 0 {
		estimate.OutputTokens = int64(a.bytes+engine.BytesPerToken-1) / engine.BytesPerToken
	}
	estimate.Estimated = estimate != events.Usage{}
	return estimate
}

// estimateTokens counts a long string with no space as an image, which costs far less than its length suggests.
func estimateTokens(request []byte) int64 {
	var imageTokens, textBytes int64
	for text := range bytes.SplitSeq(request, []byte(`"`)) {
		if len(text) > engine.TokensPerImage*engine.BytesPerToken && !bytes.ContainsAny(text, ` \`) {
			imageTokens += engine.TokensPerImage
		} else {
			textBytes += int64(len(text))
		}
	}
	return imageTokens + textBytes/engine.BytesPerToken
}
