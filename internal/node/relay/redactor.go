package relay

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/piloop/piloop/internal/text/redact"
)

// streamRedactor keeps secrets out of a stream of events, even a secret that is spread over several events.
// It holds events back for as long as a block ends in what may be the beginning of a secret.
type streamRedactor struct {
	secrets   redact.Secrets
	held      []*event
	heldBytes int
	// pending is keyed by the name of the block.
	pending map[string]*pendingBlock
}

// pendingBlock has the pieces of one block that may together contain a secret.
type pendingBlock struct {
	stream             redact.Stream
	original, redacted strings.Builder
	// partialEscape is the beginning of a JSON escape, which the next piece may complete.
	partialEscape string
	locations     []pieceLocation
}

type pieceLocation struct {
	event *event
	path  string
}

func newStreamRedactor(secrets redact.Secrets) *streamRedactor {
	return &streamRedactor{secrets: secrets, pending: map[string]*pendingBlock{}}
}

func (r *streamRedactor) add(e event, pieces []piece) {
	r.held = append(r.held, &e)
	r.heldBytes += len(e.data)
	for _, p := range pieces {
		block := r.pending[p.block]
		if block == nil {
			block = &pendingBlock{stream: redact.Stream{Secrets: r.secrets}}
			r.pending[p.block] = block
		}
		block.locations = append(block.locations, pieceLocation{event: &e, path: p.path})
		text := block.partialEscape + p.text
		block.partialEscape = trailingEscape(text)
		block.push(unescapeKeyCharacters(strings.TrimSuffix(text, block.partialEscape)))
		if !block.stream.Holding() && block.partialEscape == "" {
			block.redactEvents()
			delete(r.pending, p.block)
		}
	}
}

// release returns the events that are safe to pass on.
func (r *streamRedactor) release() []event {
	if len(r.pending) > 0 {
		return nil
	}
	var safe []event
	for _, e := range r.held {
		safe = append(safe, event{name: r.secrets.String(e.name), data: redactDocument(r.secrets, e.data)})
	}
	r.held = nil
	r.heldBytes = 0
	return safe
}

// flush returns all remaining events, once the stream is over.
func (r *streamRedactor) flush() []event {
	for _, block := range r.pending {
		block.redactEvents()
	}
	clear(r.pending)
	return r.release()
}

func (b *pendingBlock) push(text string) {
	b.original.WriteString(text)
	b.redacted.WriteString(b.stream.Push(text))
}

// redactEvents changes nothing unless the pieces contain a secret. Then the first piece gets all of the redacted
// text, and the other pieces become empty.
func (b *pendingBlock) redactEvents() {
	b.push(b.partialEscape)
	text := b.redacted.String() + b.stream.Flush()
	if text == b.original.String() {
		return
	}
	for _, at := range b.locations {
		at.event.data = []byte(set(string(at.event.data), at.path, text))
		text = ""
	}
}

// redactDocument removes secrets from a document, however its JSON escapes them. A document with no secret is unchanged.
func redactDocument(secrets redact.Secrets, document []byte) []byte {
	document = []byte(secrets.String(string(document)))
	if !bytes.Contains(document, []byte(`\u`)) && !bytes.Contains(document, []byte(`\/`)) {
		return document
	}
	mark := []byte(redact.Mark)
	if redacted, err := secrets.JSON(document); err == nil && bytes.Count(redacted, mark) > bytes.Count(document, mark) {
		document = redacted
	}
	// The arguments of a call are JSON within JSON, so they can be escaped twice.
	if plain := unescapeKeyCharacters(string(document)); secrets.In(plain) {
		return []byte(secrets.String(plain))
	}
	return document
}

var (
	// keyEscape matches a JSON escape, at any depth, of a character that keys are made of: a letter, a digit or one of +-./=_
	keyEscape   = regexp.MustCompile(`\\+(/|u00(2[bd-fBD-F]|3[0-9dD]|[46][1-9a-fA-F]|[57][0-9aA]|5[fF]))`)
	escapeStart = regexp.MustCompile(`\\(u[0-9a-fA-F]{0,3})?$`)
)

// trailingEscape returns the incomplete escape at the end of the text, if there is one.
func trailingEscape(text string) string {
	return escapeStart.FindString(text[max(len(text)-len(`\u000`), 0):])
}

// unescapeKeyCharacters makes an escaped key recognisable. Callers use the result only if it contains a secret.
func unescapeKeyCharacters(text string) string {
	return keyEscape.ReplaceAllStringFunc(text, func(escape string) string {
		if strings.HasSuffix(escape, "/") {
			return "/"
		}
		character, _ := hex.DecodeString(escape[len(escape)-2:]) // The pattern matches only hexadecimal digits.
		return string(character)
	})
}
