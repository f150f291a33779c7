package dashboard

import (
	"context"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/text/clip"
)

// A page has at most this much of a diff.
const (
	maxDiffBytes     = 1 << 20
	maxDiffLines     = 10000
	maxDiffLineBytes = 2000
)

type diff struct {
	Files []*fileDiff
	// Cut says that there is more.
	Cut     bool
	Failure string
	// LeftOut has the node's warnings.
	LeftOut []string

	lines int
}

type fileDiff struct {
	Path, Note     string
	Added, Removed int
	Lines          []diffLine
}

type diffLine struct{ Kind, Text string }

func (d *Dashboard) diff(ctx context.Context, page *sessionPage) diff {
	var all diff
	if page.Status.WorkDir == "" {
		return all
	}
	repositories := page.Status.Repositories
	if len(repositories) == 0 {
		repositories = []v1alpha1.RepositoryStatus{{}} // No name stands for the work directory itself.
	}
	for _, repository := range repositories {
		patch, err := d.api.Diff(ctx, page.key(), page.Turn, repository.Name, all.noteLeftOut)
		if err != nil {
			all.Failure = err.Error()
			continue
		}
		text, err := io.ReadAll(io.LimitReader(patch, maxDiffBytes+1))
		_ = patch.Close() // It has only been read from.
		if err != nil {
			all.Failure = err.Error()
		}
		all.add(repository.Name, string(text)) // What came before a failure is still worth showing.
	}
	return all
}

// noteLeftOut drops a repetition. Each repository's diff warns of the files beside the repositories.
func (d *diff) noteLeftOut(warning string) {
	if !slices.Contains(d.LeftOut, warning) {
		d.LeftOut = append(d.LeftOut, warning)
	}
}

// add parses a patch. It accepts a patch that has been cut off, which a library's parser would refuse.
func (d *diff) add(repository, patch string) {
	if len(patch) > maxDiffBytes {
		d.Cut = true
	}
	file := &fileDiff{}
	for line := range strings.Lines(patch) {
		line = strings.TrimSuffix(line, "\n")
		switch {
		case d.lines == maxDiffLines:
			d.Cut = true
			return
		case strings.HasPrefix(line, "diff --git "):
			file = &fileDiff{Path: path.Join(repository, pathIn(line))}
			d.Files = append(d.Files, file)
			d.lines++
		case len(file.Lines) > 0 || strings.HasPrefix(line, "@@"):
			file.addHunkLine(line)
			d.lines++
		default:
			file.addHeaderLine(line)
		}
	}
}

func (f *fileDiff) addHunkLine(line string) {
	kind := ""
	switch {
	case strings.HasPrefix(line, "+"):
		kind = "added"
		f.Added++
	case strings.HasPrefix(line, "-"):
		kind = "removed"
		f.Removed++
	case strings.HasPrefix(line, "@"):
		kind = "hunk"
	}
	f.Lines = append(f.Lines, diffLine{Kind: kind, Text: clip.Middle(line, maxDiffLineBytes)})
}

func (f *fileDiff) addHeaderLine(line string) {
	var note string
	switch {
	case strings.HasPrefix(line, "new file "):
		note = "new"
	case strings.HasPrefix(line, "deleted file "):
		note = "deleted"
	case strings.HasPrefix(line, "new mode "):
		note = line
	case strings.HasPrefix(line, "GIT binary "):
		note = "binary"
	default:
		return
	}
	if f.Note != "" {
		f.Note += ", "
	}
	f.Note += note
}

// pathIn relies on both of a header's paths being the same, since the patch has no renames.
func pathIn(header string) string {
	both := strings.TrimPrefix(header, "diff --git ")
	name := both[:len(both)/2]
	if unquoted, err := strconv.Unquote(name); err == nil {
		name = unquoted
	}
	return strings.TrimPrefix(name, "a/")
}
