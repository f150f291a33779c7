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

// maxMarkupBytes is more than leaked markup can have, so any longer text says something.
const maxMarkupBytes = 128 << 10

// ending is how an answer has ended, by the provider's account.
type ending int

const (
	unfinished ending = iota
	done
	// doneWithCalls says that the model waits for the results of its calls.
	doneWithCalls
	// cutOff is passed on as it is, and the engine deals with it.
	cutOff
	refused
	broken
)

// piece is a part of what a model writes, within an event.
type piece struct {
	// block names what it continues, such as the text or the arguments of one call.
	block string
	// path finds it in the event.
	path string
	text string
}

// answer is what a dialect's reader has seen so far.
type answer struct {
	ending ending
	// endingWord is the provider's.
	endingWord string
	// said is the beginning of the text, without thinking.
	said  strings.Builder
	calls int
	bytes int
	usage events.Usage
}

// end looks the provider's word up. One that is not known is no good ending.
func (a *answer) end(word string, endings map[string]ending) {
	ending, known := endings[strings.ToLower(word)]
	if !known {
		ending = broken
	}
	if a.ending != refused {
		a.ending, a.endingWord = ending, word
	}
}

func (a *answer) say(text string) {
	if a.said.Len() <= maxMarkupBytes {
		a.said.WriteString(text)
	}
}

// count adds pieces to the size. heldBytes are the events that the relay has yet to pass on.
func (a *answer) count(pieces []piece, heldBytes int) *failure {
	for _, p := range pieces {
		a.bytes += len(p.text)
	}
	if max(a.bytes, heldBytes/2) > MaxAnswerBytes {
		return failuref(tooLarge, "it is over %d MiB", MaxAnswerBytes>>20)
	}
	return nil
}

// verdict returns nil if the answer is good, or is cut off.
func (a *answer) verdict() *failure {
	switch {
	case a.ending == unfinished:
		return failuref(brokenAnswer, "the stream ended before the answer was complete")
	case a.ending == broken:
		return failuref(brokenAnswer, "the answer ended with %q", a.endingWord)
	case a.ending == refused:
		return failuref(declined, "the answer ended with %q. %s", a.endingWord, a.said.String())
	case a.ending == cutOff || a.calls > 0:
		return nil
	case a.saysNothing():
		return failuref(emptyAnswer, "the answer was empty")
	case unparsedCall.MatchString(a.said.String()):
		return failuref(brokenAnswer, "the answer is a call that the server has left as text. It needs the model's parser for tool calls")
	case a.ending == doneWithCalls:
		return failuref(brokenAnswer, "the answer ended with %q, but has no call", a.endingWord)
	}
	return nil
}

// These come from a server that does not tell thinking or calls from text.
var (
	inlineThinking = regexp.MustCompile(`(?s)^\s*<think>.*?(</think>|$)`)
	unparsedCall   = regexp.MustCompile(`(?s)^\s*(<think>.*?</think>\s*)?<tool_call>.*</tool_call>\s*$`)
)

func (a *answer) saysNothing() bool {
	text := inlineThinking.ReplaceAllString(a.said.String(), "")
	return a.said.Len() <= maxMarkupBytes && strings.TrimSpace(markup.Strip(text)) == ""
}

// uncounted estimates what the provider has not counted. Nothing is spent on an answer that has not begun.
func (a *answer) uncounted(request []byte) (estimate events.Usage) {
	if a.bytes == 0 && a.ending == unfinished {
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

// estimateTokens takes a long string with no space for an image, which costs far less than its length.
func estimateTokens(request []byte) (tokens int64) {
	size := 0
	for text := range bytes.SplitSeq(request, []byte(`"`)) {
		if len(text) > engine.TokensPerImage*engine.BytesPerToken && !bytes.ContainsAny(text, ` \`) {
			tokens += engine.TokensPerImage
		} else {
			size += len(text)
		}
	}
	return tokens + int64(size/engine.BytesPerToken)
}
