package dependency

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/problem"
)

// OriginKey names the Session that a fork or a child gets its files from.
func OriginKey(session *v1alpha1.Session) client.ObjectKey {
	return client.ObjectKey{Namespace: session.Namespace, Name: session.Origin()}
}

// Origin returns the Session that a fork or a child gets its files from, or a problem unless that Session is bound to a node.
func Origin(ctx context.Context, reader client.Reader, session *v1alpha1.Session) (*v1alpha1.Session, error) {
	key := OriginKey(session)
	source, err := apiclient.Find[v1alpha1.Session](ctx, reader, key)
	if err != nil {
		return nil, err
	}
	gone := source == nil || source.DeletionTimestamp != nil
	switch {
	case session.Spec.Parent != nil && (gone || source.Status.NodeName == ""):
		return nil, subagent.ErrNoParentWaits
	case gone:
		return nil, problem.New(reason.SessionNotFound, "Session %q, which spec.forkFrom names, does not exist. Apply it.", key.Name)
	case source.Spec.Parent != nil:
		return nil, problem.New(reason.InvalidConfiguration,
			"Session %q is a subagent's, which cannot be forked or have children. Name its parent instead.", key.Name)
	case source.Status.NodeName == "":
		return nil, problem.New(reason.ForkPending, "Session %q has no node yet. The fork waits for that.", key.Name)
	}
	return source, nil
}
