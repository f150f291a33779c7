package await

import (
	"context"
	"time"
)

// Link gives a context a second parent: when parent ends, cancel ends ctx with the same cause.
func Link(parent, ctx context.Context, cancel context.CancelCauseFunc) {
	if parent.Err() != nil {
		cancel(context.Cause(parent))
		return
	}
	unlink := context.AfterFunc(parent, func() { cancel(context.Cause(parent)) })
	context.AfterFunc(ctx, func() { unlink() })
}

// WithGrace returns a context that ends so long after its parent, or after this call if the parent has ended already.
func WithGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	unlink := context.AfterFunc(parent, func() {
		time.AfterFunc(grace, func() { cancel(context.Cause(parent)) })
	})
	return ctx, func() {
		unlink()
		cancel(nil)
	}
}
