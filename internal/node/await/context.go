package await

import "context"

// Link gives a context a second parent: when parent ends, cancel ends ctx with the same cause.
func Link(parent, ctx context.Context, cancel context.CancelCauseFunc) {
	if parent.Err() != nil {
		cancel(context.Cause(parent))
		return
	}
	unlink := context.AfterFunc(parent, func() { cancel(context.Cause(parent)) })
	context.AfterFunc(ctx, func() { unlink() })
}
