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

// editor reads messages, with the usual keys and a history. The library knows only single lines.
// The editor feeds it one byte at a time, and so knows whether Enter, a paste or Ctrl-C has ended each line.
type editor struct {
	*term.Terminal
	keys io.Reader
	// recent holds the last few bytes, enough to recognise the markers around a paste.
	recent             []byte
	pasting, discarded bool
}

// newEditor has the terminal mark pastes until close, so that text pasted during a Turn stays together too.
func newEditor(ctx context.Context) *editor {
	e := &editor{keys: stdin.until(ctx)}
	e.Terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{readerFunc(e.nextKey), os.Stdout}, "")
	e.AutoCompleteCallback = insertIntoLongLine
	e.SetBracketedPasteMode(true)
	return e
}

// insertIntoLongLine inserts a key that the library would drop because the line is too long.
func insertIntoLongLine(line string, at int, key rune) (string, int, bool) {
	if len(line) < longLine || !unicode.IsGraphic(key) {
		return "", 0, false
	}
	return line[:at] + string(key) + line[at:], at + len(string(key)), true
}

func (e *editor) close() { e.SetBracketedPasteMode(false) }

func (e *editor) nextKey(p []byte) (int, error) {
	n, err := e.keys.Read(p[:1])
	e.recent = append(e.recent[max(len(e.recent)-len(pasteStart), 0):], p[:n]...)
	ends := func(keys string) bool { return bytes.HasSuffix(e.recent, []byte(keys)) }
	switch {
	case ends(pasteStart), ends(pasteEnd):
		e.pasting = ends(pasteStart)
	case ends("\r\n"):
		n = 0
	case p[0] == ctrlC && !e.pasting: // The library would take it for the end of input.
		p[0] = '\r'
		e.discarded = true
	}
	return n, err
}

// read returns no text for a message that Ctrl-C has discarded.
func (e *editor) read() (string, error) {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // Nothing else can restore it.
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err == nil && width > 0 {
		_ = e.SetSize(width, height) // A failure to write shows below.
	}
	_, _ = io.WriteString(e, "\n")

	var message strings.Builder
	e.discarded = false
	e.SetPrompt("> ")
	for {
		line, err := e.ReadLine()
		if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
			return "", err
		}
		switch {
		case e.discarded:
			return "", nil
		case e.pasting:
			message.WriteString(line + "\n")
		case strings.HasSuffix(line, `\`):
			message.WriteString(strings.TrimSuffix(line, `\`) + "\n")
		default:
			return strings.TrimRight(message.String()+line, "\n"), nil
		}
		e.SetPrompt("  ")
	}
}
