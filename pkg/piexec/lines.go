package piexec

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// MaxLineBytes bounds a line that has to be parsed. The longest lines only repeat others, and have no bound.
const MaxLineBytes = 32 << 20

const readBufferBytes = 64 << 10

// line is one line of Pi's output, without its line feed.
type line struct {
	// declared is the event's type, if the line opens with it as Pi's own lines do.
	declared string
	text     []byte
	// tooLong says that the text is missing, because it is over the limit.
	tooLong bool
}

// need is how much of a line has to be kept.
type need int

const (
	nothing need = iota
	// startOfLine is at most readBufferBytes.
	startOfLine
	wholeLine
)

// lineReader splits on LF alone, and holds at most one line of bounded size.
type lineReader struct {
	in    *bufio.Reader
	limit int
	// needOf says how much matters of a line that declares its type. The rest is skipped without being stored.
	needOf func(kind string) need
}

func newLineReader(in io.Reader, limit int, needOf func(string) need) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(in, readBufferBytes), limit: limit, needOf: needOf}
}

// next returns the next wanted line. A last line needs no line feed.
func (r *lineReader) next() (line, error) {
	for {
		next, wanted, err := r.read()
		if err != nil || wanted {
			return next, err
		}
	}
}

// read reads one line in pieces, and keeps its text only if the line is wanted.
func (r *lineReader) read() (line, bool, error) {
	piece, err := r.in.ReadSlice('\n')
	if len(piece) == 0 {
		return line{}, false, err
	}
	next := line{declared: declaredType(piece)}
	needed := wholeLine
	if next.declared != "" {
		needed = r.needOf(next.declared)
	}
	for first := true; ; first = false {
		if needed == wholeLine || needed == startOfLine && first {
			next.add(bytes.TrimSuffix(piece, []byte{'\n'}), r.limit)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
		piece, err = r.in.ReadSlice('\n')
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return line{}, false, err
	}
	return next, needed != nothing, nil
}

func (l *line) add(piece []byte, limit int) {
	if l.tooLong || len(l.text)+len(piece) > limit {
		l.tooLong = true
		l.text = nil
		return
	}
	l.text = append(l.text, piece...)
}

func declaredType(start []byte) string {
	const maxTypeBytes = 64
	rest, opens := bytes.CutPrefix(start, []byte(`{"type":"`))
	if !opens {
		return ""
	}
	kind, _, closed := bytes.Cut(rest[:min(len(rest), maxTypeBytes)], []byte{'"'})
	if !closed || bytes.IndexByte(kind, '\\') >= 0 {
		return ""
	}
	return string(kind)
}
