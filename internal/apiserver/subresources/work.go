package subresources

import (
	"cmp"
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

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/storage/archive"
)

// workspace warns as the Kubernetes API does, so that kubectl shows it too.
func (n node) workspace(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) (*workspace.Workspace, error) {
	const maxWarnings = 20
	var settings v1alpha1.Settings
	err := n.api.Get(r.Context(), client.ObjectKey{Name: v1alpha1.SettingsName}, &settings)
	files := n.workspaces.Workspace(session.ID(), plan.BaseConfig(&settings))
	files.Warn = func(text string) {
		switch count := len(w.Header().Values("Warning")); {
		case count > maxWarnings:
			return
		case count == maxWarnings:
			text = "more is left out likewise"
		}
		quoted := strconv.Quote(text) // A header takes no control character.
		header, _ := utilnet.NewWarningHeader(299, "-", quoted[1:len(quoted)-1])
		w.Header().Add("Warning", header)
	}
	return files, client.IgnoreNotFound(err)
}

func (n node) upload(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	name := r.URL.Query().Get("repository")
	if !slices.ContainsFunc(session.Spec.Workspace.Repositories, func(r v1alpha1.Repository) bool { return r.Name == name && r.Upload }) {
		return apierrors.NewBadRequest(fmt.Sprintf("the Session has no repository %q with upload: true", name))
	}
	err := n.receive(r.Context(), session, name, http.MaxBytesReader(w, r.Body, workspace.MaxUploadBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return apierrors.NewRequestEntityTooLargeError("an upload is at most 4 GiB; give the repository's URL and a depth instead")
	}
	return err
}

func (n node) diff(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	files, err := n.workspace(w, r, session)
	if err != nil {
		return err
	}
	var span workspace.Span
	if name := r.URL.Query().Get("turn"); name != "" {
		turn, err := n.events.TurnNamed(r.Context(), session.ID(), name)
		switch {
		case turn == nil:
			return cmp.Or[error](err, apierrors.NewBadRequest(fmt.Sprintf("no Turn %q has started in the Session", name)))
		case turn.Steered != "":
			return apierrors.NewBadRequest(fmt.Sprintf("the Turn went into turn/%s, which has the changes", turn.Steered))
		case session.Spec.Parent != nil && session.Spec.Parent.Files != v1alpha1.FilesCopy: // Diff says where its changes are.
		case turn.Finished() && turn.FilesChanged == nil:
			return apierrors.NewBadRequest("the Turn's changes could not be recorded, as the node's output says; ask for the Session's")
		}
		span = workspace.Span{TurnUID: turn.UID, Running: !turn.Finished()}
	}
	return streamTo(w, "text/x-diff", func(out io.Writer) error { return files.Diff(r.Context(), r.URL.Query().Get("repository"), span, out) })
}

func (n node) files(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	name := path.Clean(cmp.Or(r.URL.Query().Get("path"), "."))
	files, _, err := n.workspaces.Open(session.ID(), workspace.Config{})
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(files.Dir())
	if err == nil {
		defer root.Close()
		_, err = root.Stat(name)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return apierrors.NewBadRequest(fmt.Sprintf("there is no %q in the work directory; a repository's files are below its name", name))
	}
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("the path must be relative to the work directory, and stay within it: %v", err))
	}
	return streamTo(w, "application/x-tar", func(out io.Writer) error { return archive.Write(out, root, name) })
}

func (n node) push(w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
	var push workspace.Push
	if err := json.NewDecoder(io.LimitReader(r.Body, 1<<20)).Decode(&push); err != nil {
		return apierrors.NewBadRequest(`the body must be like {"branch": "name"}: ` + err.Error())
	}
	files, err := n.workspace(w, r, session)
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
	out := &watchedWriter{Writer: w}
	err := write(out)
	if err != nil && out.used {
		panic(http.ErrAbortHandler)
	}
	return err
}

type watchedWriter struct {
	io.Writer
	used bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.used = true
	return w.Writer.Write(p)
}
