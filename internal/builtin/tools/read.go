package tools

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/piloop/piloop/internal/node/images"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

const readSchema = `{"type":"object","required":["path"],"properties":{
"path":{"type":"string"},
"offset":{"type":"integer","description":"The first line to show, counted from 1"},
"limit":{"type":"integer","description":"The most lines to show"}}}`

var errBinary = errors.New("it is neither UTF-8 text nor an image; use iconv or xxd to see it")

func (f files) read() Tool {
	type arguments struct {
		Path          string
		Offset, Limit int
	}
	const description = "Show an image, or a text file, up to 2000 lines or 50 KB at a time. Go on in a longer one with offset."
	return define("read", description, readSchema, func(a arguments) (Action, error) {
		return f.action(f.existingSpelling(a.Path), f.readable, func(ctx context.Context, p rootedPath) (engine.ToolResult, error) {
			if result, err := p.image(); err != nil || result.Images != nil {
				return result, err
			}
			text, err := p.read(ctx, max(a.Offset, 1), a.Limit)
			if err != nil {
				return engine.ToolResult{}, err
			}
			if !utf8.ValidString(text) {
				text = withNote(text, "This file is not UTF-8 text, so some of it is shown wrongly. "+
					"Do not write it back from this. Use iconv or xxd to see it as it is.")
			}
			return engine.ToolResult{Text: text}, nil
		}), nil
	})
}

// image returns a result with no images if the file is not an image.
func (p rootedPath) image() (engine.ToolResult, error) {
	file, _, err := p.open(os.O_RDONLY)
	if err != nil {
		return engine.ToolResult{}, err
	}
	defer file.Close()
	if !images.IsImage(io.NewSectionReader(file, 0, images.MaxFileBytes)) {
		return engine.ToolResult{}, nil
	}
	content, err := io.ReadAll(io.LimitReader(file, images.MaxFileBytes+1))
	if err != nil {
		return engine.ToolResult{}, err
	}
	image, err := images.Fit(content)
	if err != nil {
		return engine.ToolResult{}, fmt.Errorf("%s: %w", p.given, err)
	}
	return engine.ToolResult{Text: "This is the image " + p.given + ".", Images: []engine.Image{image}}, nil
}

func (p rootedPath) read(ctx context.Context, first, limit int) (string, error) {
	shown := newPage(limit)
	number := 0
	for line, err := range p.lines(ctx) {
		if errors.Is(err, errBinary) {
			return "", fmt.Errorf("%s: %w", p.given, err)
		}
		if err != nil {
			return "", err
		}
		number++
		if number < first || shown.add(string(line)) {
			continue
		}
		if shown.lines == 0 {
			cut := clip.Head(string(line), maxBytes)
			return withNote(cut, "Line %d is cut at %d KB. The next is at offset=%d.", number, maxBytes>>10, number+1), nil
		}
		return withNote(shown.text.String(), "These are lines %d to %d. Go on with offset=%d.", first, number-1, number), nil
	}
	if first > max(number, 1) {
		return "", fmt.Errorf("offset %d is past the end of %s, which has %d lines", first, p.given, number)
	}
	return strings.TrimPrefix(shown.text.String(), "\uFEFF"), nil
}

// lines yields each line with its line end. Of a line that is longer than any result it yields only the beginning.
func (p rootedPath) lines(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		if err := p.eachLine(ctx, func(line []byte) bool { return yield(line, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

// eachLine stops without an error when visit returns false.
func (p rootedPath) eachLine(ctx context.Context, visit func([]byte) bool) error {
	file, info, err := p.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, int(min(info.Size()+1, maxBytes+roomForNotes)))
	if start, _ := reader.Peek(8 << 10); bytes.IndexByte(start, 0) >= 0 { // This is how git recognises a binary file.
		return errBinary
	}
	withinLine := false
	for ctx.Err() == nil {
		line, err := reader.ReadSlice('\n')
		if len(line) > 0 && !withinLine && !visit(line) {
			return nil
		}
		withinLine = errors.Is(err, bufio.ErrBufferFull)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !withinLine {
			return err
		}
	}
	return ctx.Err()
}
