// Package markup strips the tool markup that some open models leak into their text:
//
//	call:NAME{…} and response:NAME{…}   balanced braces; those between two <|"|> do not count
//	<|NAME>                             with a role word that directly follows it
//	<NAME|>
//
// All other text is kept byte for byte. So is anything in Markdown code, where markup is intended.
package markup

import (
	"bytes"
	"slices"
	"strings"
)

// MaxHeld bounds what a Stripper holds back. A call that is not closed within it counts as text.
const MaxHeld = 64 << 10

const (
	maxName   = 64
	quoteMark = `<|"|>`
)

var (
	callKeywords = []string{"call:", "response:"}
	roleWords    = []string{"assistant", "developer", "model", "system", "thought", "tool", "user"}
)

// Strip returns the text without markup.
func Strip(text string) string {
	var s Stripper
	return s.Push(text) + s.Flush()
}

// Stripper strips text that arrives in pieces. It decides byte by byte, so where the text was
// split cannot matter. Its zero value is ready for use.
type Stripper struct {
	out  []byte
	held []byte
	// step takes the next byte while the Stripper is inside markup, or what may be markup.
	step func(*Stripper, byte)

	inWord bool
	code   codeTracker
	depth  int
	quoted bool
}

// Push returns the text that is known to stay after this piece.
func (s *Stripper) Push(piece string) string {
	for i := range len(piece) {
		s.feed(piece[i])
	}
	return s.take()
}

// Flush returns the rest once the text is complete, and readies the Stripper for another.
func (s *Stripper) Flush() string {
	s.feed(0) // A zero byte continues no name and no word, so it ends everything but an open call.
	text := s.take() + string(s.held)
	*s = Stripper{}
	return text[:len(text)-1]
}

func (s *Stripper) take() string {
	text := string(s.out)
	s.out = s.out[:0]
	return text
}

func (s *Stripper) feed(b byte) {
	switch {
	case s.step != nil:
		s.step(s, b)
	case s.code.covers(b) || !s.mayBeginMarkup(b):
		s.emit(b)
	default:
		s.held = append(s.held, b)
		s.step = (*Stripper).opening
	}
}

// mayBeginMarkup is true for the first byte of a control token, and for the first letter of a call keyword at the start of a word.
func (s *Stripper) mayBeginMarkup(b byte) bool {
	return b == '<' || (!s.inWord && (b == 'c' || b == 'r'))
}

func (s *Stripper) emit(text ...byte) {
	for _, b := range text {
		s.out = append(s.out, b)
		s.inWord = isWordByte(b)
		s.code.see(b)
	}
}

// release leaves the present step, and returns what it held.
func (s *Stripper) release() []byte {
	held := s.held
	s.held = nil
	s.step = nil
	s.inWord = false
	return held
}

func (s *Stripper) refeed(text []byte) {
	for _, b := range text {
		s.feed(b)
	}
}

// opening reads what may be a control token or the head of a call.
func (s *Stripper) opening(b byte) {
	s.held = append(s.held, b)
	switch classify(string(s.held)) {
	case undecided:
	case plainText:
		held := s.release()
		s.emit(held[0])
		s.refeed(held[1:])
	case openToken:
		s.release()
		s.step = (*Stripper).role
	case closeToken:
		s.release()
	case callHead:
		s.step = (*Stripper).callBody
		s.depth = 1
		s.quoted = false
	}
}

// role reads the word after an opening token, and drops it if it names a role.
func (s *Stripper) role(b byte) {
	if isWordByte(b) {
		s.held = append(s.held, b)
		if !slices.ContainsFunc(roleWords, func(role string) bool { return strings.HasPrefix(role, string(s.held)) }) {
			s.refeed(s.release())
		}
		return
	}
	word := s.release()
	if !slices.Contains(roleWords, string(word)) {
		s.refeed(word)
	}
	s.feed(b)
}

// callBody reads up to the brace that closes a call.
func (s *Stripper) callBody(b byte) {
	s.held = append(s.held, b)
	switch {
	case bytes.HasSuffix(s.held, []byte(quoteMark)):
		s.quoted = !s.quoted
	case b == '{' && !s.quoted:
		s.depth++
	case b == '}' && !s.quoted:
		s.depth--
	}
	if s.depth == 0 {
		s.release()
	} else if len(s.held) >= MaxHeld {
		s.emit(s.release()...) // Scanning it again would take quadratic time on a run of open calls.
	}
}

type form int

const (
	undecided form = iota
	plainText
	openToken
	closeToken
	callHead
)

// classify returns the form of a text. Without its last byte, the text must have been undecided.
func classify(text string) form {
	if rest, ok := strings.CutPrefix(text, "<|"); ok {
		return classifyName(rest, ">", openToken)
	}
	if rest, ok := strings.CutPrefix(text, "<"); ok {
		return classifyName(rest, "|>", closeToken)
	}
	for _, keyword := range callKeywords {
		if strings.HasPrefix(keyword, text) {
			return undecided
		}
		if rest, ok := strings.CutPrefix(text, keyword); ok {
			return classifyName(rest, "{", callHead)
		}
	}
	return plainText
}

// classifyName returns complete if the text is a name followed by the terminator.
func classifyName(text, terminator string, complete form) form {
	n := 0
	for n < len(text) && isNameByte(text[n], n) {
		n++
	}
	rest := text[n:]
	switch {
	case n > maxName || (n == 0 && rest != "") || !strings.HasPrefix(terminator, rest):
		return plainText
	case rest == terminator:
		return complete
	default:
		return undecided
	}
}

func isNameByte(b byte, position int) bool {
	return isLetter(b) || (position > 0 && (isDigit(b) || b == '-' || b == '.'))
}

func isWordByte(b byte) bool { return isLetter(b) || isDigit(b) }
func isLetter(b byte) bool   { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || b == '_' }
func isDigit(b byte) bool    { return '0' <= b && b <= '9' }
