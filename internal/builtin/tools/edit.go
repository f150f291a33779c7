package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"
)

const maxEditBytes = 16 << 20

const editSchema = `{"type":"object","required":["path","edits"],"properties":{
"path":{"type":"string"},
"edits":{"type":"array","minItems":1,"items":{"type":"object","required":["oldText","newText"],"properties":{
"oldText":{"type":"string","minLength":1,"description":"Text that stands exactly once in the file, white space included"},
"newText":{"type":"string"}}}}}}`

type replacement struct{ OldText, NewText string }

func (f files) edit() Tool {
	type arguments struct {
		Path  string
		Edits []replacement
	}
	const description = "Replace parts of a file. Each oldText is looked for in the file as it was before the call, " +
		"and none may overlap another. If one edit fails, none is made."
	return defineWith(gatherEdits, "edit", description, editSchema, func(a arguments) (Action, error) {
		return f.textAction(f.existingSpelling(a.Path), f.writable, func(_ context.Context, p rootedPath) (string, error) {
			content, err := p.content()
			if err != nil {
				return "", err
			}
			edited, err := apply(content, a.Edits)
			if err != nil {
				return "", fmt.Errorf("%s is unchanged: %w", a.Path, err)
			}
			if err := p.replace(edited); err != nil {
				return "", err
			}
			return fmt.Sprintf("Made %d edit(s) in %s.", len(a.Edits), a.Path), nil
		}), nil
	})
}

// gatherEdits also accepts oldText and newText beside the path, as older versions of Pi's tool did.
func gatherEdits(arguments map[string]any) {
	if arguments["oldText"] != nil && arguments["newText"] != nil {
		edits, _ := arguments["edits"].([]any)
		arguments["edits"] = append(edits, map[string]any{"oldText": arguments["oldText"], "newText": arguments["newText"]})
	}
}

func (p rootedPath) content() (string, error) {
	file, _, err := p.open(os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxEditBytes+1))
	if err != nil {
		return "", err
	}
	if len(content) > maxEditBytes {
		return "", fmt.Errorf("%s is over %d MiB", p.given, maxEditBytes>>20)
	}
	return string(content), nil
}

// match is where the oldText of an edit stands in the content.
type match struct{ edit, start, end int }

// apply changes no byte outside a match. New text gets the line ends of the line that it goes into.
func apply(content string, edits []replacement) (string, error) {
	matches, err := findMatches(content, edits)
	if err != nil {
		return "", err
	}
	var edited strings.Builder
	var last match
	for _, m := range matches {
		if m.start < last.end {
			return "", fmt.Errorf("edits %d and %d overlap. Make them one", last.edit+1, m.edit+1)
		}
		newText := strings.ReplaceAll(edits[m.edit].NewText, "\r\n", "\n")
		edited.WriteString(content[last.end:m.start])
		edited.WriteString(strings.ReplaceAll(newText, "\n", lineEndAt(content, m.start)))
		last = m
	}
	edited.WriteString(content[last.end:])
	if edited.String() == content {
		return "", errors.New("each newText is the same as its oldText")
	}
	return edited.String(), nil
}

// findMatches treats CRLF and LF as equal. It returns the matches in the order of the content.
func findMatches(content string, edits []replacement) ([]match, error) {
	plain, offsetOf := withoutReturns(content)
	var matches []match
	for i, edit := range edits {
		old := strings.ReplaceAll(edit.OldText, "\r\n", "\n")
		start := strings.Index(plain, old)
		switch {
		case !isASCII(old+edit.NewText) && !utf8.ValidString(content):
			return nil, fmt.Errorf("it is not UTF-8, so edit %d can have only ASCII. "+
				"Leave the rest out, or use bash, in the file's own encoding", i+1)
		case start < 0:
			return nil, fmt.Errorf("the oldText of edit %d is not in it. Read the file again, and copy the text exactly", i+1)
		case strings.Contains(plain[start+1:], old):
			return nil, fmt.Errorf("the oldText of edit %d is in it more than once. Take in more of what is around it", i+1)
		}
		matches = append(matches, match{edit: i, start: offsetOf(start), end: offsetOf(start + len(old))})
	}
	slices.SortFunc(matches, func(a, b match) int { return cmp.Compare(a.start, b.start) })
	return matches, nil
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// withoutReturns turns each CRLF into LF. offsetOf converts an offset in the result to an offset in the content.
func withoutReturns(content string) (plain string, offsetOf func(int) int) {
	pieces := strings.Split(content, "\r\n")
	ends := make([]int, len(pieces)-1) // These are the offsets, in the result, of the line feeds that were CRLF.
	offset := -1
	for i := range ends {
		offset += len(pieces[i]) + 1
		ends[i] = offset
	}
	return strings.Join(pieces, "\n"), func(offset int) int { return offset + sort.SearchInts(ends, offset) }
}

// lineEndAt returns the line end of the line at the offset. If that is a last line with none, the line before decides.
func lineEndAt(content string, offset int) string {
	end := strings.LastIndexByte(content, '\n')
	if ahead := strings.IndexByte(content[offset:], '\n'); ahead >= 0 {
		end = offset + ahead
	}
	if end > 0 && content[end-1] == '\r' {
		return "\r\n"
	}
	return "\n"
}
