package client

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// ErrSessionDeleted means that a Session is gone, even if another has its name now.
var ErrSessionDeleted = errors.New("has been deleted")

// NewSession returns a Session that is yet to be created. If the key has no name, the server makes up one that starts with prefix.
func NewSession(key client.ObjectKey, prefix string) *v1alpha1.Session {
	session := &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if key.Name == "" {
		session.GenerateName = prefix + "-"
	}
	return session
}

// CreateOrGetSession creates the Session. If another client has just created it, that Session is read in its place.
func (c *Client) CreateOrGetSession(ctx context.Context, session *v1alpha1.Session) error {
	err := c.Create(ctx, session)
	if apierrors.IsAlreadyExists(err) {
		return c.Get(ctx, client.ObjectKeyFromObject(session), session)
	}
	return err
}

// CreateSession creates the Session, and fails if its name is taken. The key is as in a Message.
func (c *Client) CreateSession(ctx context.Context, session *v1alpha1.Session, key string) error {
	return c.createOnce(ctx, session, key, session.Spec)
}

// DeleteSession deletes the Session with this UID, and never a later Session with the same name. It does not wait.
func (c *Client) DeleteSession(ctx context.Context, key client.ObjectKey, uid types.UID) error {
	return client.IgnoreNotFound(c.Delete(ctx, NewSession(key, ""), client.Preconditions{UID: &uid}))
}

// SessionWithUID returns the Session that a user has seen earlier, and never a later Session with the same name.
func (c *Client) SessionWithUID(ctx context.Context, key client.ObjectKey, uid types.UID) (*v1alpha1.Session, error) {
	session := &v1alpha1.Session{}
	err := c.Get(ctx, key, session)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if err != nil || session.UID != uid || session.DeletionTimestamp != nil {
		return nil, fmt.Errorf("session/%s %w", key.Name, ErrSessionDeleted)
	}
	return session, nil
}

// SetStopped stops the Session, or lets it run again.
func (c *Client) SetStopped(ctx context.Context, session *v1alpha1.Session, stopped bool) error {
	return c.Patch(ctx, session, mergePatch(`{"spec":{"stopped":%t}}`, stopped))
}

// Fork creates a Session that goes on from the source's conversation and files, with the source's settings.
// It remembers up to the Turn with this name, or for no name up to the last. The key is as in a Message.
func (c *Client) Fork(ctx context.Context, source *v1alpha1.Session, turn, key string) (*v1alpha1.Session, error) {
	fork := NewSession(client.ObjectKey{Namespace: source.Namespace}, source.Name+"-fork")
	fork.Spec = inherit(source.Spec, asFork)
	fork.Spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(source.Name), TurnName: v1alpha1.ObjectName(turn)}
	if err := c.createOnce(ctx, fork, key, turn); err != nil {
		return nil, err
	}
	return fork, nil
}
