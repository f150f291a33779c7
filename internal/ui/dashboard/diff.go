package dashboard

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

const (
	maxDiffFiles = 10_000
	// The first files are open at once, unless they are long.
	maxOpenFiles = 10
	maxOpenLines = 400
)

// diff lists the changed files. The page asks for the lines of each as it is opened.
type diff struct {
	Files   table[fileDiff]
	Failure string
	// Warnings name what the node has left out.
	Warnings []string
}

type fileDiff struct {
	piloopclient.ChangedFile
	// Name has the repository before the path, and Query asks for the file's lines.
	Name, Query string
	Open        bool
}

func (d *Dashboard) diff(ctx context.Context, page *sessionPage) diff {
	var all diff
	if page.Status.WorkDir == "" {
		return all
	}
	repositories := page.Status.Repositories
	if len(repositories) == 0 {
		repositories = []v1alpha1.RepositoryStatus{{}} // No name stands for the work directory itself.
	}
	var files []fileDiff
	for _, repository := range repositories {
		query := piloopclient.DiffQuery{Session: page.key(), Turn: page.Turn, Repository: repository.Name, Warn: all.addWarning}
		changed, err := d.api.ChangedFiles(ctx, query)
		if err != nil {
			all.Failure = err.Error()
		}
		for _, file := range changed {
			lines := url.Values{"uid": {string(page.UID)}, "turn": {page.Turn}, "repository": {repository.Name}, "path": {file.Path}}
			files = append(files, fileDiff{
				ChangedFile: file,
				Name:        path.Join(repository.Name, file.Path),
				Query:       "?" + lines.Encode(),
				Open:        len(files) < maxOpenFiles && file.Added+file.Removed <= maxOpenLines,
			})
		}
	}
	all.Files = tableOf(files, maxDiffFiles)
	return all
}

// addWarning drops a repetition. Each repository's diff warns of the files beside the repositories.
func (d *diff) addWarning(warning string) {
	if !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

// ID is fit for an element, whatever bytes the name has.
func (f fileDiff) ID() string { return fmt.Sprintf("file-%.8x", sha256.Sum256([]byte(f.Name))) }

// Note says what the counts of lines do not.
func (f fileDiff) Note() string {
	var notes []string
	switch {
	case f.OldMode == piloopclient.NoMode:
		notes = append(notes, "new")
	case f.NewMode == piloopclient.NoMode:
		notes = append(notes, "deleted")
	case f.OldMode != f.NewMode:
		notes = append(notes, "new mode "+f.NewMode)
	}
	if f.Binary {
		notes = append(notes, "binary")
	}
	return strings.Join(notes, ", ")
}
