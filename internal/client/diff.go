package client

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// DiffQuery selects what a Session has changed. Each of the Turn, the repository and the path narrows it, and may be empty.
type DiffQuery struct {
	Session                client.ObjectKey
	Turn, Repository, Path string
	// Warn is called, before the request returns, for each piece of work that is left out.
	Warn func(text string)
}

// Warnings is a function that takes a server's warnings.
type Warnings func(text string)

// HandleWarningHeader implements rest.WarningHandler.
func (warn Warnings) HandleWarningHeader(_ int, _, text string) { warn(text) }

func (c *Client) diffRequest(query DiffQuery) *rest.Request {
	return c.Request(http.MethodGet, query.Session, "diff").WarningHandler(Warnings(query.Warn)).
		Param("turn", query.Turn).Param("repository", query.Repository).Param("path", query.Path)
}

// Diff streams a patch.
func (c *Client) Diff(ctx context.Context, query DiffQuery) (io.ReadCloser, error) {
	return c.diffRequest(query).Stream(ctx)
}

// ChangedFile sums up one file of a diff.
type ChangedFile struct {
	Path string
	// OldMode and NewMode are git's. They are NoMode for a file that is new or deleted.
	OldMode, NewMode string
	// Version differs whenever the file's part of the patch does.
	Version        string
	Binary         bool
	Added, Removed int
}

// NoMode is the mode of a file that does not exist.
const NoMode = "000000"

// ChangedFiles lists the files of a diff.
func (c *Client) ChangedFiles(ctx context.Context, query DiffQuery) ([]ChangedFile, error) {
	stream, err := c.diffRequest(query).Param("summary", "true").Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	summary, err := io.ReadAll(stream)
	if err != nil {
		return nil, err
	}
	return parseSummary(string(summary)), nil
}

// parseSummary reads the output of git's --raw --numstat -z. That has two fields for each file, ":MODE MODE ID ID STATUS" and the
// path, and then one more for each, "ADDED\tREMOVED\tPATH".
func parseSummary(summary string) []ChangedFile {
	fields := strings.Split(summary, "\x00")
	files := make([]ChangedFile, len(fields)/3)
	for i := range files {
		raw := strings.TrimPrefix(fields[2*i], ":")
		file := ChangedFile{Path: fields[2*i+1], Version: raw}
		file.OldMode, raw, _ = strings.Cut(raw, " ")
		file.NewMode, _, _ = strings.Cut(raw, " ")

		added, rest, _ := strings.Cut(fields[2*len(files)+i], "\t")
		removed, _, _ := strings.Cut(rest, "\t")
		file.Binary = added == "-"
		file.Added, _ = strconv.Atoi(added) // A binary file has no counts.
		file.Removed, _ = strconv.Atoi(removed)
		files[i] = file
	}
	return files
}
