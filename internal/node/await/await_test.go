package await

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var errEnded = errors.New("ended")

func endedContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	cancel(errEnded)
	return ctx
}

var _ = Describe("a Signal", func() {
	It("does not miss a change that comes while the condition is tested", func(ctx context.Context) {
		var signal Signal
		var changed atomic.Bool
		Expect(signal.Until(ctx, func() bool {
			defer signal.Notify()
			return changed.Swap(true)
		})).To(Succeed())
	}, SpecTimeout(time.Minute))

	It("returns the cause of a context that ends, unless the condition holds", func() {
		var signal Signal
		Expect(signal.Until(endedContext(), func() bool { return false })).To(MatchError(errEnded))
		Expect(signal.Until(endedContext(), func() bool { return true })).To(Succeed())
	})
})

var _ = DescribeTable("Retry", func(ctx func() context.Context, wantTries int, wantSuccess bool) {
	tries := 0
	Expect(Retry(ctx(), time.Millisecond, func() bool {
		tries++
		return tries == 3
	})).To(Equal(wantSuccess))
	Expect(tries).To(Equal(wantTries))
},
	Entry("tries until it succeeds", context.Background, 3, true),
	Entry("tries once even if its context has ended", endedContext, 1, false),
)

var _ = It("Link passes on the cause, at once if the parent has ended already", func() {
	ctx, cancel := context.WithCancelCause(context.Background())
	Link(endedContext(), ctx, cancel)
	Expect(context.Cause(ctx)).To(MatchError(errEnded))

	parent, endParent := context.WithCancelCause(context.Background())
	ctx, cancel = context.WithCancelCause(context.Background())
	Link(parent, ctx, cancel)
	endParent(errEnded)
	Eventually(func() error { return context.Cause(ctx) }).Should(MatchError(errEnded))
})
