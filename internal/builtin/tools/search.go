package tools

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/piloop/piloop/internal/text/clip"
)

const (
	defaultMatches  = 100
	defaultNames    = 1000
	maxContextLines = 100
	// maxMatchBytes keeps a line of minified code from filling the result.
	maxMatchBytes = 500
)

const (
	pathProperty  = `"path":{"type":"string","description":"Where to look; by default the working directory"}`
	limitProperty = `"limit":{"type":"integer","description":"The most lines to return"}`

	lsSchema   = `{"type":"object","properties":{` + pathProperty + `,` + limitProperty + `}}`
	findSchema = `{"type":"object","required":["pattern"],"properties":{
"pattern":{"type":"string","description":"A glob, such as *.go or src/**/*.test.ts"},` + pathProperty + `,` + limitProperty + `}}`
	grepSchema = `{"type":"object","required":["pattern"],"properties":{
"pattern":{"type":"string","description":"A regular expression in RE2's syntax"},` + pathProperty + `,
"glob":{"type":"string","description":"Only files that match this, such as *.go"},
"ignoreCase":{"type":"boolean"},
"literal":{"type":"boolean","description":"Take the pattern as plain text"},
"context":{"type":"integer","description":"Lines to show around each match"},` + limitProperty + `}}`
)

type search struct {
	Pattern, Path, Glob string
	IgnoreCase, Literal bool
	Context, Limit      int
}

func listLine(name string, entry fs.DirEntry) string {
	if entry.IsDir() {
		return name + "/\n"
	}
	return name + "\n"
}

func (f files) ls() Tool {
	return define("ls", "List a directory.", lsSchema, func(s search) (Action, error) {
		return f.textAction(f.existingSpelling(s.Path), f.readable, func(_ context.Context, p rootedPath) (string, error) {
			entries, err := p.entries()
			if err != nil {
				return "", err
			}
			names := newPage(cmp.Or(s.Limit, defaultNames))
			for _, entry := range entries {
				names.add(listLine(entry.Name(), entry))
			}
			return names.list("(empty directory)"), nil
		}), nil
	})
}

func (f files) find() Tool {
	return define("find", "Find files by name, but for those that git ignores.", findSchema, func(s search) (Action, error) {
		return f.textAction(f.existingSpelling(s.Path), f.readable, func(ctx context.Context, p rootedPath) (string, error) {
			names := newPage(cmp.Or(s.Limit, defaultNames))
			add := func(found rootedPath, entry fs.DirEntry) bool { return names.add(listLine(found.given, entry)) }
			if err := p.walk(ctx, s.Pattern, add); err != nil {
				return "", err
			}
			return names.list("No file matches."), nil
		}), nil
	})
}

func (f files) grep() Tool {
	const description = "Find lines in text files, but for those that git ignores. It looks at the first 50 KB of each line."
	return define("grep", description, grepSchema, func(s search) (Action, error) {
		s.Context = min(max(s.Context, 0), maxContextLines)
		if s.Literal {
			s.Pattern = regexp.QuoteMeta(s.Pattern)
		}
		if s.IgnoreCase {
			s.Pattern = "(?i)" + s.Pattern
		}
		pattern, err := regexp.Compile(s.Pattern)
		if err != nil {
			return Action{}, err
		}
		return f.textAction(f.existingSpelling(s.Path), f.readable, func(ctx context.Context, p rootedPath) (string, error) {
			matches := newPage(cmp.Or(s.Limit, defaultMatches*(1+2*s.Context)))
			err := p.walk(ctx, cmp.Or(s.Glob, "*"), func(file rootedPath, entry fs.DirEntry) bool {
				return !entry.Type().IsRegular() || file.grep(ctx, pattern, s.Context, matches)
			})
			if err != nil {
				return "", err
			}
			return matches.list("No line matches."), nil
		}), nil
	})
}

// grep reports whether there is room for more. It skips a file that it cannot read as text.
func (p rootedPath) grep(ctx context.Context, pattern *regexp.Regexp, around int, matches *page) bool {
	show := func(number int, sign string, line []byte) string {
		text := strings.ToValidUTF8(string(line), "\uFFFD")
		if len(text) > maxMatchBytes {
			text = clip.Head(text, maxMatchBytes) + "…"
		}
		return fmt.Sprintf("%s%s%d%[2]s %[4]s\n", p.given, sign, number, text)
	}
	var before []string
	var number, after int
	for line, err := range p.lines(ctx) {
		if err != nil || matches.full {
			break
		}
		number++
		line = bytes.TrimRight(line, "\r\n")
		switch {
		case pattern.Match(line):
			for _, each := range append(before, show(number, ":", line)) {
				matches.add(each)
			}
			before = nil
			after = around
		case after > 0:
			matches.add(show(number, "-", line))
			after--
		case around > 0:
			before = append(before[max(len(before)-around+1, 0):], show(number, "-", line))
		}
	}
	return !matches.full
}
