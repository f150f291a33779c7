package workspace

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/git"
)

const (
	// MaxUploadBytes bounds a checkout with its history, as git packs it.
	MaxUploadBytes = 4 << 30

	maxUploadHeaderBytes = 1 << 20
	// defaultUploadIdleTimeout is long, because git sends nothing while it compresses a large repository.
	defaultUploadIdleTimeout = 10 * time.Minute
)

// Upload is the first line of an upload. A git pack follows it.
type Upload struct {
	// Tree is the checkout as it is, uncommitted changes included.
	Tree string `json:"tree"`
	// Head is its commit and Branch its branch, if it has them.
	Head   string `json:"head,omitempty"`
	Branch string `json:"branch,omitempty"`
	// Shallow lists the commits at which the history of a shallow clone ends.
	Shallow []string `json:"shallow,omitempty"`
	// Excludes are the user's own ignore rules, which are in no file of the checkout.
	Excludes string `json:"excludes,omitempty"`
}

// An upload is stored as two files. The header is written last, so it also says that the pack is whole.
func (w *Workspace) uploadHeaderPath(name string) string { return w.private("uploads", name+".json") }
func (w *Workspace) uploadPackPath(name string) string   { return w.private("uploads", name+".pack") }

// Uploaded reports whether a repository's upload has arrived whole.
func (w *Workspace) Uploaded(name string) bool {
	_, err := os.Stat(w.uploadHeaderPath(name))
	return err == nil
}

// Receive stores a repository's upload, for Provision. It returns early if the context ends, if the Session is deleted
// or if the body stalls. A Read of the body may then still be blocked, until the caller closes the body.
func (w *Workspace) Receive(ctx context.Context, name string, body io.Reader) error {
	return w.operation(ctx, func(ctx context.Context, _ *activity) error {
		if err := w.checkNotProvisioned(); err != nil {
			return err
		}
		watched := watchUpload(ctx, body, w.store.uploadIdleTimeout)
		defer watched.close()
		in := bufio.NewReaderSize(watched, maxUploadHeaderBytes)
		upload, err := readUploadHeader(in)
		if err != nil {
			return err
		}

		scratch, err := w.scratchDir()
		if err != nil {
			return err
		}
		defer removeScratch(scratch)
		pack := filepath.Join(scratch, "pack")
		if err := writeSynced(pack, in); err != nil {
			return err
		}
		return w.locked(ctx, func(context.Context) error { return w.storeUpload(name, upload, pack) })
	})
}

func (w *Workspace) checkNotProvisioned() error {
	layout, err := w.store.Layout(w.session)
	if err != nil {
		return err
	}
	if layout != nil {
		return badRequestf("the Session already has its workspace")
	}
	return nil
}

func readUploadHeader(in *bufio.Reader) (Upload, error) {
	line, err := in.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return Upload{}, err
	}
	var upload Upload
	if err != nil || json.Unmarshal(line, &upload) != nil {
		return Upload{}, badRequestf("an upload begins with one line of JSON")
	}
	for _, id := range append([]string{upload.Tree, cmp.Or(upload.Head, upload.Tree)}, upload.Shallow...) {
		if !git.IsObjectID(id) {
			return Upload{}, badRequestf("tree, head and shallow must be whole object ids")
		}
	}
	return upload, nil
}

func writeSynced(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	return file.Sync()
}

// storeUpload moves a received pack into place. The caller holds the lock.
func (w *Workspace) storeUpload(name string, upload Upload, pack string) error {
	if err := w.checkNotProvisioned(); err != nil { // Another upload may have overtaken this one.
		return err
	}
	if err := os.MkdirAll(w.private("uploads"), 0o700); err != nil {
		return err
	}
	if err := os.RemoveAll(w.uploadHeaderPath(name)); err != nil {
		return err
	}
	if err := os.Rename(pack, w.uploadPackPath(name)); err != nil {
		return err
	}
	return writeJSON(w.uploadHeaderPath(name), upload)
}

// watchedUpload reads a body through a pipe, because a Read of the body itself cannot be interrupted.
type watchedUpload struct {
	reader       *io.PipeReader
	writer       *io.PipeWriter
	idleTimeout  time.Duration
	stopWatching func() bool
}

func watchUpload(ctx context.Context, body io.Reader, idleTimeout time.Duration) *watchedUpload {
	reader, writer := io.Pipe()
	go func() {
		_, err := io.Copy(writer, body)
		writer.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	return &watchedUpload{reader: reader, writer: writer, idleTimeout: idleTimeout, stopWatching: stop}
}

func (u *watchedUpload) Read(p []byte) (int, error) {
	timer := time.AfterFunc(u.idleTimeout, func() {
		u.writer.CloseWithError(badRequestf("the upload has sent nothing for %s; check the connection, and send it again", u.idleTimeout))
	})
	defer timer.Stop()
	return u.reader.Read(p)
}

func (u *watchedUpload) close() {
	u.stopWatching()
	_ = u.reader.Close()
}

// unpack makes a repository like the user's: on the same branch, and with the same changes uncommitted. It returns the
// commit that is checked out.
func (t tracker) unpack(ctx context.Context, repository Repository) (string, error) {
	var upload Upload
	if err := readJSON(t.w.uploadHeaderPath(repository.Name), &upload); err != nil {
		return "", err
	}
	if err := t.checkOutUpload(ctx, upload); err != nil {
		return "", err
	}
	// The index has all uploaded files only until it is reset to the user's commit.
	if err := t.initFromCheckout(ctx); err != nil {
		return "", err
	}

	var commands [][]string
	if upload.Head != "" {
		setHead := []string{"update-ref", "HEAD", upload.Head}
		if upload.Branch == "" {
			setHead = []string{"update-ref", "--no-deref", "HEAD", upload.Head}
		}
		commands = append(commands, setHead, []string{"read-tree", "--reset", upload.Head})
	}
	if repository.URL != "" {
		commands = append(commands, addOrigin(repository.URL))
	}
	return upload.Head, runAll(ctx, t.provisioningGit(), commands...)
}

func (t tracker) checkOutUpload(ctx context.Context, upload Upload) error {
	runner := t.provisioningGit()
	err := runner.Run(ctx, "init", "--quiet", git.FormatOption(upload.Tree), "--initial-branch="+cmp.Or(upload.Branch, "main"))
	if err != nil {
		return err
	}
	pack := t.agentPath("objects", "pack", "pack-upload.pack")
	if err := os.Link(t.w.uploadPackPath(t.name), pack); err != nil {
		return err
	}
	err = writeTextFiles(t.agentPath(), map[string]string{"shallow": strings.Join(upload.Shallow, "\n"), "info/exclude": upload.Excludes})
	if err != nil {
		return err
	}
	return runAll(ctx, runner, []string{"index-pack", pack}, []string{"read-tree", "--reset", "-u", upload.Tree})
}
