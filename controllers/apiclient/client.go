// Package apiclient is how every reconciler reads from the API, writes to it and is woken by it.
package apiclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/controllers/status"
)

// cacheLag is longer than the cache usually takes to show a write.
const cacheLag = 5 * time.Second

// Client is one reconciler's access to the API. It reads from the cache. Every write names the version that it was decided on,
// so a decision that was made on a stale cache has no effect.
type Client struct {
	client.Client
	// Live bypasses the cache, for decisions that no such write guards.
	Live client.Reader

	events          record.EventRecorder
	ownedConditions []string
	// overwritten has the versions that this Client has just replaced. The cache may still return those.
	overwritten *cache.Expiring
}

// New returns a Client whose Events come from the component. It refuses to change any condition but the owned ones.
func New(mgr ctrl.Manager, component string, ownedConditions []string) Client {
	return Client{
		Client:          mgr.GetClient(),
		Live:            mgr.GetAPIReader(),
		events:          mgr.GetEventRecorderFor(component), //nolint:staticcheck // The embedded server has only core Events.
		ownedConditions: ownedConditions,
		overwritten:     cache.NewExpiring(),
	}
}

// pointerTo is the pointer type of the resource T.
type pointerTo[T any] interface {
	*T
	client.Object
}

// Find returns an object, or nil if it does not exist.
func Find[T any, P pointerTo[T]](ctx context.Context, reader client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// SaveStatus writes the object's status if it differs from before, and records an Event for each change that is news.
func (c Client) SaveStatus(ctx context.Context, before, object status.Object) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	if err := c.checkOwnership(before, object); err != nil {
		return err
	}
	if err := c.write(object, func() error { return c.Status().Update(ctx, object) }); err != nil {
		return err
	}
	c.recordChanges(before, object)
	return nil
}

func (c Client) checkOwnership(before, after status.Object) error {
	for _, condition := range slices.Concat(before.Observed().Conditions, after.Observed().Conditions) {
		was, is := before.Observed().Condition(condition.Type), after.Observed().Condition(condition.Type)
		changed := was.Status != is.Status || was.Reason != is.Reason || was.Message != is.Message
		if changed && !slices.Contains(c.ownedConditions, condition.Type) {
			return fmt.Errorf("the reconciler has changed the condition %s, but owns only %v", condition.Type, c.ownedConditions)
		}
	}
	return nil
}

// PatchMetadata has edit change the object's finalizers, owners or annotations, and writes the change. It writes even if nothing has
// changed, so success also proves that the object was current. After a failure the object is as it was.
func (c Client) PatchMetadata(ctx context.Context, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	patch := client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})
	err := c.write(object, func() error { return c.Patch(ctx, object, patch) })
	if err != nil {
		object.SetFinalizers(before.GetFinalizers())
		object.SetOwnerReferences(before.GetOwnerReferences())
		object.SetAnnotations(before.GetAnnotations())
	}
	return err
}

// write sends a request, unless it is certain to conflict. A reconciler is often woken before the cache has its own last write.
func (c Client) write(object client.Object, send func() error) error {
	uid, version := object.GetUID(), object.GetResourceVersion()
	key := string(uid) + "/" + version
	if _, stale := c.overwritten.Get(key); stale {
		return apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("the cache is behind"))
	}
	if err := send(); err != nil {
		return err
	}
	if object.GetResourceVersion() != version { // A write that changes nothing keeps the version.
		c.overwritten.Set(key, nil, cacheLag)
	}
	return nil
}

// RemoveFinalizer removes the finalizer, if the object has it.
func (c Client) RemoveFinalizer(ctx context.Context, object client.Object, finalizer string) error {
	if !controllerutil.ContainsFinalizer(object, finalizer) {
		return nil
	}
	return c.PatchMetadata(ctx, object, func() { controllerutil.RemoveFinalizer(object, finalizer) })
}
