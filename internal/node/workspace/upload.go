package workspace

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxUploadBytes bounds a checkout with its history, as git packs it.
const MaxUploadBytes = 4 << 30

// Upload is the first line of an upload. A git pack follows it.
type Upload struct {
	// Tree is the checkout as it is, uncommitted changes included.
	Tree string `json:"tree"`
	// Head is its commit and Branch its branch, if it has them.
	Head   string `json:"head,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Shallow lists the commits at which the history of a shallow clone ends.
	Shallow []string `json:"shallow,omitempty"`
	// Excludes are the user's own rules of what to ignore, which no file of the checkout has.
	Excludes string `json:"excludes,omitempty"`
}

// ErrBadRequest marks an error that the client has to correct.
var ErrBadRequest = errors.New("bad request")

type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == ErrBadRequest }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

// Uploaded reports whether a repository's upload has arrived whole.
func (w *Workspace) Uploaded(name string) bool {
	_, err := os.Stat(w.private("uploads", name+".json"))
	return err == nil
}

// Receive stores a repository's upload, for Provision.
func (w *Workspace) Receive(_ context.Context, name string, body io.Reader) error {
	defer w.lock()()
	if layout, err := w.store.Layout(w.session); err != nil || layout != nil {
		return cmp.Or(err, badRequestf("the Session already has its workspace"))
	}
	in := bufio.NewReaderSize(body, 1<<20)
	line, err := in.ReadSlice('\n')
	var upload Upload
	if err != nil || json.Unmarshal(line, &upload) != nil {
		return badRequestf("an upload begins with one line of JSON")
	}
	ids := append([]string{upload.Tree, cmp.Or(upload.Head, upload.Tree)}, upload.Shallow...)
	if slices.ContainsFunc(ids, func(id string) bool { return !objectID.MatchString(id) }) {
		return badRequestf("tree, head and shallow must be whole object ids")
	}

	base := w.private("uploads", name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(base), 0o700), os.RemoveAll(base+".json")); err != nil {
		return err
	}
	pack, err := os.OpenFile(base+".pack", os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(pack, in)
	if err := errors.Join(err, pack.Sync(), pack.Close()); err != nil {
		return errors.Join(err, os.Remove(pack.Name()))
	}
	return writeJSON(base+".json", upload)
}

// unpack makes a repository that is as the user's: on its branch, with its changes uncommitted.
// It calls checkedOut while the index still holds all that was uploaded.
func (w *Workspace) unpack(ctx context.Context, inside git, repository Repository, checkedOut func() error) (commit string, err error) {
	base := w.private("uploads", repository.Name)
	var upload Upload
	if _, err := readJSON(base+".json", &upload); err != nil {
		return "", err
	}
	dotGit, format := filepath.Join(inside.dir, ".git"), "sha1"
	if len(upload.Tree) == 64 {
		format = "sha256"
	}
	pack := filepath.Join(dotGit, "objects", "pack", "pack-upload.pack")
	run := func(when bool, args ...string) func() error {
		return func() error {
			if !when {
				return nil
			}
			return inside.run(ctx, args...)
		}
	}
	return upload.Head, inOrder(
		run(true, "init", "--quiet", "--object-format="+format, "--initial-branch="+cmp.Or(upload.Branch, "main")),
		func() error { return os.Link(base+".pack", pack) },
		func() error { return writeLines(filepath.Join(dotGit, "shallow"), strings.Join(upload.Shallow, "\n")) },
		func() error { return os.MkdirAll(filepath.Join(dotGit, "info"), 0o700) },
		func() error { return writeLines(filepath.Join(dotGit, "info", "exclude"), upload.Excludes) },
		run(true, "index-pack", pack),
		run(true, "read-tree", "--reset", "-u", upload.Tree),
		checkedOut,
		run(upload.Head != "" && upload.Branch != "", "update-ref", "HEAD", upload.Head),
		run(upload.Head != "" && upload.Branch == "", "update-ref", "--no-deref", "HEAD", upload.Head),
		run(upload.Head != "", "read-tree", "--reset", upload.Head),
		run(repository.URL != "", "remote", "add", "--", "origin", repository.URL),
	)
}
