package subresources

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/storage/archive"
)

const (
	maxWarnings = 20
	// drainTimeout bounds the wait for the rest of an upload that has failed, before the client gets its answer.
	drainTimeout = time.Second
)

// openWorkspace returns the Session's workspace, whose warnings go to the response.
func (n node) openWorkspace(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) (*workspace.Workspace, error) {
	var settings v1alpha1.Settings
	if err := n.api.Get(r.Context(), client.ObjectKey{Name: v1alpha1.SettingsName}, &settings); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	files := n.workspaces.Workspace(session.ID(), plan.BaseConfig(&settings))
	files.Warn = func(text string) { addWarning(w.Header(), text) }
	return files, nil
}

// addWarning warns as the Kubernetes API does, so that kubectl shows it too.
func addWarning(header http.Header, text string) {
	count := len(header.Values("Warning"))
	if count > maxWarnings {
		return
	}
	if count == maxWarnings {
		text = "more is left out likewise"
	}
	quoted := strconv.Quote(text) // A header takes no control character.
	warning, _ := utilnet.NewWarningHeader(299, "-", quoted[1:len(quoted)-1])
	header.Add("Warning", warning)
}

func (n node) upload(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	name := r.URL.Query().Get("repository")
	if !slices.ContainsFunc(session.Spec.Workspace.Repositories, func(r v1alpha1.Repository) bool { return r.Name == name && r.Upload }) {
		return apierrors.NewBadRequest(fmt.Sprintf("the Session has no repository %q with upload: true", name))
	}
	err := n.receive(r.Context(), session, name, http.MaxBytesReader(w, r.Body, workspace.MaxUploadBytes))
	if err == nil {
		return nil
	}
	// An HTTP/1 server reads on in the body before it answers, and a stalled client would keep it waiting.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTimeout))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return apierrors.NewRequestEntityTooLargeError("an upload is at most 4 GiB; give the repository's URL and a depth instead")
	}
	return err
}

func (n node) diff(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	files, err := n.openWorkspace(w, r, session)
	if err != nil {
		return err
	}
	params := r.URL.Query()
	span, err := n.spanOf(r.Context(), session, params.Get("turn"))
	if err != nil {
		return err
	}
	options := workspace.DiffOptions{
		Span: span, Repository: params.Get("repository"), Path: params.Get("path"), Summary: params.Get("summary") == "true",
	}
	return streamTo(w, "text/x-diff", func(out io.Writer) error { return files.Diff(r.Context(), options, out) })
}

// spanOf selects the work of the Turn with this name, or for no name all of the Session's.
func (n node) spanOf(ctx context.Context, session *v1alpha1.Session, turnName string) (workspace.Span, error) {
	if turnName == "" {
		return workspace.Span{}, nil
	}
	turn, err := n.events.TurnNamed(ctx, session.ID(), turnName)
	holdsSession := turn != nil && n.holdsSession(types.UID(turn.UID))
	// For a child that shares its parent's files, Diff itself says where the changes are.
	sharesFiles := session.Spec.Parent != nil && session.Spec.Parent.Files != v1alpha1.FilesCopy
	switch {
	case err != nil:
		return workspace.Span{}, err
	case turn == nil:
		return workspace.Span{}, apierrors.NewBadRequest(fmt.Sprintf("the Session's log has no Turn %q", turnName))
	case turn.Steered != "":
		return workspace.Span{}, apierrors.NewBadRequest(fmt.Sprintf("the Turn went into turn/%s, which has the changes", turn.Steered))
	case !turn.Finished() || turn.FilesChanged == nil && holdsSession:
		return workspace.Span{TurnUID: turn.UID, Running: true}, nil
	case turn.FilesChanged == nil && !sharesFiles:
		return workspace.Span{}, apierrors.NewBadRequest(
			"the Turn's changes could not be recorded, as the node's output says; ask for the Session's")
	}
	return workspace.Span{TurnUID: turn.UID}, nil
}

func (n node) files(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	name := path.Clean(cmp.Or(r.URL.Query().Get("path"), "."))
	files, _, err := n.workspaces.Open(session.ID(), workspace.Config{})
	if err != nil {
		return err
	}
	if err := files.RestoreAccess(); err != nil {
		return err
	}
	root, err := os.OpenRoot(files.Dir())
	if err != nil {
		return errBadPath(name, err)
	}
	defer root.Close()
	if _, err := root.Stat(name); err != nil {
		return errBadPath(name, err)
	}
	return streamTo(w, "application/x-tar", func(out io.Writer) error { return archive.Write(r.Context(), out, root, name) })
}

func errBadPath(name string, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return apierrors.NewBadRequest(fmt.Sprintf("there is no %q in the work directory; a repository's files are below its name", name))
	}
	if errors.Is(cause, fs.ErrPermission) {
		return apierrors.NewBadRequest(fmt.Sprintf("%q is in a directory that nobody may read; have the agent change its mode", name))
	}
	return apierrors.NewBadRequest(fmt.Sprintf("the path must be relative to the work directory, and stay within it: %v", cause))
}

func (n node) push(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	var push workspace.Push
	if err := json.NewDecoder(io.LimitReader(r.Body, 1<<20)).Decode(&push); err != nil {
		return apierrors.NewBadRequest(`the body must be like {"branch": "name"}: ` + err.Error())
	}
	files, err := n.openWorkspace(w, r, session)
	if err != nil {
		return err
	}
	checkout, err := files.Checkout(push.Repository)
	if err != nil {
		return err
	}
	remote, err := plan.Remote(session, checkout, plan.FromAPI(r.Context(), n.api))
	if p, ok := problem.As(err); ok {
		return apierrors.NewBadRequest(p.Message)
	}
	if err != nil {
		return err
	}
	pushed, err := files.Push(r.Context(), push, remote)
	if err != nil {
		return err
	}
	return streamTo(w, "application/json", func(out io.Writer) error { return json.NewEncoder(out).Encode(pushed) })
}

// streamTo breaks the connection on a failure after the first byte, so that no client takes a part
// for the whole.
func streamTo(w http.ResponseWriter, contentType string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", contentType)
	out := &trackingWriter{Writer: w}
	err := write(out)
	if err != nil && out.written {
		panic(http.ErrAbortHandler)
	}
	return err
}

type trackingWriter struct {
	io.Writer
	written bool
}

func (w *trackingWriter) Write(p []byte) (int, error) {
	w.written = true
	return w.Writer.Write(p)
}
