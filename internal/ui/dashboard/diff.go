package dashboard

import (
	"context"
	"io"
	"path"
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

	lines int
}

type fileDiff struct {
	Path, Note     string
	Added, Removed int
	Lines          []diffLine
}

type diffLine struct{ Kind, Text string }

func (d *Dashboard) diff(ctx context.Context, page *sessionPage) (all diff) {
	if page.Status.WorkDir == "" {
		return all
	}
	repositories := page.Status.Repositories
	if len(repositories) == 0 {
		repositories = []v1alpha1.RepositoryStatus{{}}
	}
	for _, repository := range repositories {
		body, err := d.api.Request("GET", page.key(), "diff").Param("repository", repository.Name).Param("turn", page.Turn).Stream(ctx)
		if err == nil {
			var patch []byte
			patch, err = io.ReadAll(io.LimitReader(body, maxDiffBytes+1))
			_ = body.Close() // What matters has been read.
			all.add(repository.Name, string(patch))
		}
		if err != nil {
			all.Failure = err.Error()
		}
	}
	return all
}

// add takes the beginning of a patch too, which a parser of whole ones would refuse.
func (d *diff) add(repository, patch string) {
	d.Cut = d.Cut || len(patch) > maxDiffBytes
	file, inHunk := &fileDiff{}, false
	for line := range strings.Lines(patch) {
		switch line = strings.TrimSuffix(line, "\n"); {
		case d.lines == maxDiffLines:
			d.Cut = true
			return
		case strings.HasPrefix(line, "diff --git "):
			file, inHunk = &fileDiff{Path: path.Join(repository, pathIn(line))}, false
			d.Files = append(d.Files, file)
			d.lines++
		case inHunk || strings.HasPrefix(line, "@@"):
			kind := map[string]string{"+": "added", "-": "removed", "@": "hunk"}[line[:min(len(line), 1)]]
			if inHunk = true; kind == "added" {
				file.Added++
			} else if kind == "removed" {
				file.Removed++
			}
			file.Lines = append(file.Lines, diffLine{kind, clip.Middle(line, maxDiffLineBytes)})
			d.lines++
		default:
			for start, note := range map[string]string{"new file ": "new", "deleted file ": "deleted", "new mode ": line, "GIT binary ": "binary"} {
				if strings.HasPrefix(line, start) {
					file.Note = strings.TrimPrefix(file.Note+", "+note, ", ")
				}
			}
		}
	}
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
