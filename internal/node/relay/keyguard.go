package relay

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/piloop/piloop/internal/text/redact"
)

// keyGuard keeps secrets out of a stream of events, also where one is spread over the pieces of several. It
// holds events back for as long as a block ends in what may be the beginning of a secret.
type keyGuard struct {
	secrets   redact.Secrets
	held      []*event
	heldBytes int
	// suspects are by block.
	suspects map[string]*suspect
}

// suspect is the pieces of one block that may together hold a secret.
type suspect struct {
	stream          redact.Stream
	original, clean strings.Builder
	// unfinished is the beginning of an escape, which the next piece may complete.
	unfinished string
	places     []place
}

type place struct {
	event *event
	path  string
}

func newKeyGuard(secrets redact.Secrets) *keyGuard {
	return &keyGuard{secrets: secrets, suspects: map[string]*suspect{}}
}

func (g *keyGuard) add(e event, pieces []piece) {
	g.held, g.heldBytes = append(g.held, &e), g.heldBytes+len(e.data)
	for _, p := range pieces {
		s := g.suspects[p.block]
		if s == nil {
			s = &suspect{stream: redact.Stream{Secrets: g.secrets}}
			g.suspects[p.block] = s
		}
		s.places = append(s.places, place{&e, p.path})
		text := s.unfinished + p.text
		s.unfinished = unfinishedEscape(text)
		s.push(unescaped(strings.TrimSuffix(text, s.unfinished)))
		if !s.stream.Holding() && s.unfinished == "" {
			g.settle(p.block)
		}
	}
}

func (s *suspect) push(text string) {
	s.original.WriteString(text)
	s.clean.WriteString(s.stream.Push(text))
}

// settle moves all of a block's pieces into the first, if that is needed to take a secret out of them.
func (g *keyGuard) settle(block string) {
	s := g.suspects[block]
	delete(g.suspects, block)
	s.push(s.unfinished)
	text := s.clean.String() + s.stream.Flush()
	if text == s.original.String() {
		return
	}
	for _, at := range s.places {
		at.event.data, _ = sjson.SetBytes(at.event.data, at.path, text) // The piece came from there.
		text = ""
	}
}

// release returns the events that are safe to pass on.
func (g *keyGuard) release() (safe []event) {
	if len(g.suspects) > 0 {
		return nil
	}
	for _, e := range g.held {
		safe = append(safe, event{g.secrets.String(e.name), hide(g.secrets, e.data)})
	}
	g.held, g.heldBytes = nil, 0
	return safe
}

// flush returns all that is left, once the stream is over.
func (g *keyGuard) flush() []event {
	for block := range g.suspects {
		g.settle(block)
	}
	return g.release()
}

// hide takes secrets out of a document, however its JSON escapes them. Without one it stays as it is.
func hide(secrets redact.Secrets, document []byte) []byte {
	document = []byte(secrets.String(string(document)))
	if !bytes.Contains(document, []byte(`\u`)) && !bytes.Contains(document, []byte(`\/`)) {
		return document
	}
	mark := []byte(redact.Mark)
	if clean, err := secrets.JSON(document); err == nil && bytes.Count(clean, mark) > bytes.Count(document, mark) {
		document = clean
	}
	if plain := unescaped(string(document)); secrets.In(plain) { // The arguments of a call are JSON within JSON.
		return []byte(secrets.String(plain))
	}
	return document
}

var (
	// keyEscape is JSON's other spelling, at any depth, of a letter, a digit or one of +-./=_, which keys are made of.
	keyEscape   = regexp.MustCompile(`\\+(/|u00(2[bd-fBD-F]|3[0-9dD]|[46][1-9a-fA-F]|[57][0-9aA]|5[fF]))`)
	escapeStart = regexp.MustCompile(`\\(u[0-9a-fA-F]{0,3})?$`)
)

func unfinishedEscape(text string) string {
	return escapeStart.FindString(text[max(len(text)-len(`\u000`), 0):])
}

// unescaped shows a key as it is. It takes the place of the text only where that has one.
func unescaped(text string) string {
	return keyEscape.ReplaceAllStringFunc(text, func(escape string) string {
		if strings.HasSuffix(escape, "/") {
			return "/"
		}
		character, _ := hex.DecodeString(escape[len(escape)-2:]) // The pattern has only such digits.
		return string(character)
	})
}
