package dashboard

import (
	"io"
	"net/http"
	"strings"

	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/ui/transcript"
)

// A page has at most this much of one file's patch.
const (
	maxPatchBytes     = 1 << 20
	maxPatchLines     = 10_000
	maxPatchLineBytes = 2000
)

// patch is the lines of one changed file.
type patch struct {
	Lines []patchLine
	// Cut says that there is more.
	Cut bool
}

type patchLine struct {
	Kind, Text string
	// CRLF says that the line ends with a carriage return, which may be all that has changed.
	CRLF bool
}

var lineKinds = map[byte]string{'+': "added", '-': "removed", '@': "hunk"}

// patch serves the lines of one file of a diff.
func (d *Dashboard) patch(w http.ResponseWriter, r *http.Request) error {
	if _, err := d.sessionOf(r); err != nil {
		return err
	}
	params := r.URL.Query()
	stream, err := d.api.Diff(r.Context(), piloopclient.DiffQuery{
		Session: keyOf(r), Turn: params.Get("turn"), Repository: params.Get("repository"), Path: params.Get("path"),
		Warn: func(string) {}, // The list of files has the warnings.
	})
	if err != nil {
		return err
	}
	defer stream.Close()
	text, err := io.ReadAll(io.LimitReader(stream, maxPatchBytes+1))
	if err != nil {
		return err
	}
	d.writePage(w, http.StatusOK, "patch", parsePatch(string(text)))
	return nil
}

// parsePatch accepts a patch that has been cut off, which a library's parser would refuse.
func parsePatch(text string) patch {
	p := patch{Cut: len(text) > maxPatchBytes}
	inHunks := false
	for line := range strings.Lines(text) {
		isHeader := strings.HasPrefix(line, "diff --git ")
		// A file that has become a link has its header twice. Any other is of a directory that has taken the file's name.
		if isHeader && !strings.HasPrefix(text, line) {
			break
		}
		inHunks = strings.HasPrefix(line, "@@") || inHunks && !isHeader
		if !inHunks {
			continue
		}
		if len(p.Lines) == maxPatchLines {
			p.Cut = true
			break
		}
		content, crlf := strings.CutSuffix(strings.TrimSuffix(line, "\n"), "\r")
		shown := transcript.Exact(clip.Middle(content, maxPatchLineBytes))
		p.Lines = append(p.Lines, patchLine{Kind: lineKinds[line[0]], Text: shown, CRLF: crlf})
	}
	return p
}
