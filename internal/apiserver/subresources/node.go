package subresources

import (
	"cmp"
	"context"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/events"
)

// node has the Sessions' files and events.
type node struct {
	api        client.Reader
	events     *events.Log
	workspaces *workspace.Store
	// receive stores the upload of a repository.
	receive func(ctx context.Context, session *v1alpha1.Session, repository string, body io.Reader) error
}

// Handler serves the subresources of the Sessions on the node with this name. Whoever mounts it
// authorises the requests.
func Handler(name string, api client.Reader, turns *runner.Runner) http.Handler {
	return newMux(api, func(each route, w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
		if cmp.Or(session.Status.NodeName, name) != name {
			return unavailable("the Session is on node %s, not on %s; try again", session.Status.NodeName, name)
		}
		// An empty log or diff would pass for the truth.
		if furnished, err := turns.Furnished(r.Context(), session.ID()); err != nil || !furnished && session.Status.WorkDir != "" {
			return cmp.Or[error](err, apierrors.NewResourceExpired(runner.ErrSessionLost.Message))
		}
		receive := func(ctx context.Context, session *v1alpha1.Session, repository string, body io.Reader) error {
			return turns.Receive(ctx, client.ObjectKeyFromObject(session), session.ID(), repository, body)
		}
		return each.serve(node{api, turns.Log, turns.Workspaces, receive}, w, r, session)
	})
}
