package index

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Keys is List for an event handler, which needs only names and can only log a failure.
func (i Turns) Keys(ctx context.Context, cache client.Reader, key client.ObjectKey) (keys []client.ObjectKey) {
	turns, err := i.List(ctx, cache, key)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Turns could not be listed")
	}
	for n := range turns {
		keys = append(keys, client.ObjectKeyFromObject(&turns[n]))
	}
	return keys
}

// Keys is List for an event handler, which needs only names and can only log a failure.
func (i Sessions) Keys(ctx context.Context, cache client.Reader, key client.ObjectKey) (keys []client.ObjectKey) {
	sessions, err := i.List(ctx, cache, key)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Sessions could not be listed")
	}
	for n := range sessions {
		keys = append(keys, client.ObjectKeyFromObject(&sessions[n]))
	}
	return keys
}
