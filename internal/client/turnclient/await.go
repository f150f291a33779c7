package turnclient

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/sessionclient"
)

const rewatchDelay = 200 * time.Millisecond

// ErrDeleted ends the wait for a Turn that is gone.
var ErrDeleted = errors.New("was deleted")

// Outcome is the Turn's reason and message, whether it has finished or waits.
func Outcome(turn *v1alpha1.Turn) string {
	if succeeded := meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionSucceeded); succeeded != nil {
		return succeeded.Reason + ": " + succeeded.Message
	}
	return "no node agent has seen the Turn yet."
}

// Await keeps the Turn up to date until done says so. It outlasts a restart of the server.
func Await(ctx context.Context, c client.WithWatch, turn *v1alpha1.Turn, done func() bool) error {
	for lastSeen := time.Now(); !done(); {
		reached, err := watchOnce(ctx, c, turn, done)
		switch {
		case reached:
			lastSeen = time.Now()
			if err != nil {
				return err
			}
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case time.Since(lastSeen) > sessionclient.Patience:
			return fmt.Errorf("lost the server: %w", err)
		default:
			time.Sleep(rewatchDelay)
		}
	}
	return nil
}

// watchOnce follows one watch, and reports whether it reached the server.
func watchOnce(ctx context.Context, c client.WithWatch, turn *v1alpha1.Turn, done func() bool) (reached bool, err error) {
	var list v1alpha1.TurnList
	selected := []client.ListOption{client.InNamespace(turn.Namespace), client.MatchingFields{"metadata.name": turn.Name}}
	if err := c.List(ctx, &list, selected...); err != nil {
		return false, err
	}
	deleted := fmt.Errorf("turn/%s %w", turn.Name, ErrDeleted)
	if len(list.Items) == 0 || list.Items[0].UID != turn.UID {
		return true, deleted
	}
	if *turn = list.Items[0]; done() {
		return true, nil
	}

	watcher, err := c.Watch(ctx, &list, append(selected, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})...)
	if err != nil {
		return false, err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		changed, isTurn := change.Object.(*v1alpha1.Turn)
		if !isTurn {
			break
		}
		if *turn = *changed; done() {
			break
		}
		if change.Type == watch.Deleted {
			return true, deleted
		}
	}
	return true, nil
}
