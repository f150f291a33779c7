package subresources

import (
	"context"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	localnode "github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// node has the Sessions' files and events.
type node struct {
	api        client.Reader
	events     *events.Log
	workspaces *workspace.Store
	// holdsSession reports whether a Turn's changes may be yet to be recorded.
	holdsSession func(turn types.UID) bool
	// checkEvents returns a problem if the log cannot be used for a Session.
	checkEvents func(id string) error
	// receive stores the upload of a repository.
	receive func(ctx context.Context, session *v1alpha1.Session, repository string, body io.Reader) error
}

// Handler serves the subresources of the Sessions on the node with this name. Whoever mounts it authorises the requests.
func Handler(name string, api client.Reader, local *localnode.Node) http.Handler {
	served := node{
		api: api, events: local.Log(), workspaces: local.Workspaces(), holdsSession: local.HoldsSession, checkEvents: local.CheckEvents,
	}
	served.receive = func(ctx context.Context, session *v1alpha1.Session, repository string, body io.Reader) error {
		return local.Receive(ctx, localnode.SessionRef{Key: client.ObjectKeyFromObject(session), ID: session.ID()}, repository, body)
	}
	return newMux(api, func(each route, w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
		if boundTo := session.Status.NodeName; boundTo != "" && boundTo != name {
			return unavailable("the Session is on node %s, not on %s; try again", boundTo, name)
		}
		provisioned, err := local.Provisioned(r.Context(), session.ID())
		if err != nil {
			return err
		}
		if !provisioned && session.Status.WorkDir != "" { // An empty log or diff would pass for the truth.
			return apierrors.NewResourceExpired(problem.Message(localnode.ErrSessionDataMissing))
		}
		return each.serve(served, w, r, session)
	})
}
