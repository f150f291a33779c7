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

func listed(name string, entry fs.DirEntry) string {
	if entry.IsDir() {
		return name + "/\n"
	}
	return name + "\n"
}

func (f files) ls() Tool {
	return define("ls", "List a directory.", lsSchema, func(s search) (Action, error) {
		return f.at(f.spelled(s.Path), f.readable, func(_ context.Context, p place) (string, error) {
			entries, err := p.entries()
			names := newPage(cmp.Or(s.Limit, defaultNames))
			for _, entry := range entries {
				names.add(listed(entry.Name(), entry))
			}
			return names.list("(empty directory)"), err
		})
	})
}

func (f files) find() Tool {
	return define("find", "Find files by name, but for those that git ignores.", findSchema, func(s search) (Action, error) {
		return f.at(f.spelled(s.Path), f.readable, func(ctx context.Context, p place) (string, error) {
			names := newPage(cmp.Or(s.Limit, defaultNames))
			err := p.walk(ctx, s.Pattern, func(found place, entry fs.DirEntry) bool { return names.add(listed(found.given, entry)) })
			return names.list("No file matches."), err
		})
	})
}

func (f files) grep() Tool {
	return define("grep", "Find lines in text files, but for those that git ignores. It looks at the first 50 KB of each line.", grepSchema, func(s search) (Action, error) {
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
		return f.at(f.spelled(s.Path), f.readable, func(ctx context.Context, p place) (string, error) {
			matches := newPage(cmp.Or(s.Limit, defaultMatches*(1+2*s.Context)))
			err := p.walk(ctx, cmp.Or(s.Glob, "*"), func(file place, entry fs.DirEntry) bool {
				return !entry.Type().IsRegular() || file.grep(ctx, pattern, s.Context, matches)
			})
			return matches.list("No line matches."), err
		})
	})
}

// grep reports whether there is room for more. It passes over a file that it cannot read as text.
func (p place) grep(ctx context.Context, pattern *regexp.Regexp, around int, matches *page) bool {
	show := func(number int, sign string, line []byte) string {
		text := strings.ToValidUTF8(string(line), "\uFFFD")
		if len(text) > maxMatchBytes {
			text = clip.Head(text, maxMatchBytes) + "…"
		}
		return fmt.Sprintf("%s%s%d%[2]s %[4]s\n", p.given, sign, number, text)
	}
	var before []string
	number, after := 0, 0
	for line, err := range p.lines(ctx) {
		number++
		switch line = bytes.TrimRight(line, "\r\n"); {
		case err != nil || matches.full:
			return !matches.full
		case pattern.Match(line):
			for _, each := range append(before, show(number, ":", line)) {
				matches.add(each)
			}
			before, after = nil, around
		case after > 0:
			matches.add(show(number, "-", line))
			after--
		case around > 0:
			before = append(before[max(len(before)-around+1, 0):], show(number, "-", line))
		}
	}
	return !matches.full
}
