package client

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// ErrTurnDeleted ends the wait for a Turn that is gone.
var ErrTurnDeleted = errors.New("was deleted")

// Await updates the Turn in place until done returns true. It carries on through a restart of the server.
func (c *Client) Await(ctx context.Context, turn *v1alpha1.Turn, done func() bool) error {
	var away outage
	for !done() {
		err := c.watchTurn(ctx, turn, done)
		if errors.Is(err, ErrTurnDeleted) {
			return err
		}
		if err == nil {
			away = outage{}
			continue
		}
		if err := away.waitToReconnect(ctx, err); err != nil {
			return err
		}
	}
	return nil
}

// watchTurn reads the Turn and then follows one watch, until done returns true or the watch ends.
func (c *Client) watchTurn(ctx context.Context, turn *v1alpha1.Turn, done func() bool) error {
	var list v1alpha1.TurnList
	namespace := client.InNamespace(turn.Namespace)
	name := client.MatchingFields{"metadata.name": turn.Name}
	if err := c.List(ctx, &list, namespace, name); err != nil {
		return err
	}
	deleted := fmt.Errorf("turn/%s %w", turn.Name, ErrTurnDeleted)
	if len(list.Items) == 0 || list.Items[0].UID != turn.UID {
		return deleted
	}
	*turn = list.Items[0]
	if done() {
		return nil
	}

	since := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	watcher, err := c.Watch(ctx, &list, namespace, name, since)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		changed, isTurn := change.Object.(*v1alpha1.Turn)
		if !isTurn {
			return nil // The server has ended the watch with an error, so the caller starts another.
		}
		*turn = *changed
		if done() {
			return nil
		}
		if change.Type == watch.Deleted {
			return deleted
		}
	}
	return nil
}
