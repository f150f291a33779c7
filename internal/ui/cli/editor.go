package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"unicode"

	"golang.org/x/term"
)

const (
	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
	ctrlC                = 3
	// longLine is where the library begins to drop what is typed.
	longLine = 4096
)

// editor reads messages, with the usual keys and a history. The library knows only lines, so it gets
// one byte at a time, and the editor can tell what has ended each.
type editor struct {
	*term.Terminal
	keys io.Reader
	// recent has room for a paste's marker.
	recent             []byte
	pasting, discarded bool
}

// newEditor has pastes marked until close, so that one made during a Turn stays together too.
func newEditor(ctx context.Context) *editor {
	e := &editor{keys: stdin.until(ctx)}
	e.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(e.nextKey), os.Stdout}, "")
	e.AutoCompleteCallback = func(line string, at int, key rune) (string, int, bool) {
		return line[:at] + string(key) + line[at:], at + len(string(key)), len(line) >= longLine && unicode.IsGraphic(key)
	}
	e.SetBracketedPasteMode(true)
	return e
}

func (e *editor) close() { e.SetBracketedPasteMode(false) }

func (e *editor) nextKey(p []byte) (int, error) {
	n, err := e.keys.Read(p[:1])
	e.recent = append(e.recent[max(len(e.recent)-len(pasteStart), 0):], p[:n]...)
	switch ends := func(keys string) bool { return bytes.HasSuffix(e.recent, []byte(keys)) }; {
	case ends(pasteStart), ends(pasteEnd):
		e.pasting = ends(pasteStart)
	case ends("\r\n"):
		n = 0
	case p[0] == ctrlC && !e.pasting: // The library would take it for the end of input.
		p[0], e.discarded = '\r', true
	}
	return n, err
}

// read returns no text for a message that Ctrl-C has discarded.
func (e *editor) read() (string, error) {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // There is no other way to try.
	if width, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		_ = e.SetSize(width, height) // A failure to write shows below.
	}
	_, _ = io.WriteString(e, "\n")

	var message strings.Builder
	e.discarded = false
	for e.SetPrompt("> "); ; e.SetPrompt("  ") {
		line, err := e.ReadLine()
		switch start, goesOn := strings.CutSuffix(line, `\`); {
		case err != nil && !errors.Is(err, term.ErrPasteIndicator), e.discarded:
			return "", err
		case e.pasting:
			message.WriteString(line + "\n")
		case goesOn:
			message.WriteString(start + "\n")
		default:
			return strings.TrimRight(message.String()+line, "\n"), nil
		}
	}
}
