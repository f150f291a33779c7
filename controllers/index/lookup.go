package index

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// Index finds the objects of one kind by the name of another object.
type Index[T any] struct {
	name string
	keys func(*T) []string
	// newList returns an empty list of the kind, and the address of its items.
	newList func() (client.ObjectList, *[]T)
}

func ofTurns(name string, keys func(*v1alpha1.Turn) []string) Index[v1alpha1.Turn] {
	return Index[v1alpha1.Turn]{name: name, keys: keys, newList: func() (client.ObjectList, *[]v1alpha1.Turn) {
		list := &v1alpha1.TurnList{}
		return list, &list.Items
	}}
}

func ofSessions(name string, keys func(*v1alpha1.Session) []string) Index[v1alpha1.Session] {
	return Index[v1alpha1.Session]{name: name, keys: keys, newList: func() (client.ObjectList, *[]v1alpha1.Session) {
		list := &v1alpha1.SessionList{}
		return list, &list.Items
	}}
}

func (i Index[T]) register(ctx context.Context, cache client.FieldIndexer) error {
	keys := func(object client.Object) []string { return i.keys(any(object).(*T)) }
	return cache.IndexField(ctx, any(new(T)).(client.Object), i.name, keys)
}

// List returns the objects under the key's name, in the key's namespace. A key without a namespace is for all namespaces.
func (i Index[T]) List(ctx context.Context, cache client.Reader, key client.ObjectKey) ([]T, error) {
	list, items := i.newList()
	err := cache.List(ctx, list, client.InNamespace(key.Namespace), client.MatchingFields{i.name: key.Name}, client.UnsafeDisableDeepCopy)
	return *items, err
}

// Keys is List for an event handler, which needs only names and can only log a failure.
func (i Index[T]) Keys(ctx context.Context, cache client.Reader, key client.ObjectKey) (keys []client.ObjectKey) {
	items, err := i.List(ctx, cache, key)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "The cache could not be read", "index", i.name)
	}
	for n := range items {
		keys = append(keys, client.ObjectKeyFromObject(any(&items[n]).(client.Object)))
	}
	return keys
}
