package client

import (
	"context"
	"syscall"
	"time"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = ginkgo.Describe("an outage", func() {
	var away outage
	var now time.Time
	ginkgo.BeforeEach(func() {
		away = outage{}
		now = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	})
	// givesUpWithin fails once a second for so long.
	givesUpWithin := func(duration time.Duration, cause error) (givenUp bool) {
		for end := now.Add(duration); now.Before(end) && !givenUp; now = now.Add(time.Second) {
			givenUp = away.isTooLong(cause, now)
		}
		return givenUp
	}

	ginkgo.It("of a server that is down ends the wait after 15 s", func() {
		Expect(givesUpWithin(15*time.Second, syscall.ECONNREFUSED)).To(BeFalse())
		Expect(givesUpWithin(2*time.Second, syscall.ECONNREFUSED)).To(BeTrue())
	})

	ginkgo.It("of the network is waited out for minutes, and leaves a restart its own time", func() {
		Expect(givesUpWithin(4*time.Minute, context.DeadlineExceeded)).To(BeFalse())
		Expect(givesUpWithin(10*time.Second, syscall.ECONNREFUSED)).To(BeFalse())
		Expect(givesUpWithin(6*time.Minute, syscall.ENETUNREACH)).To(BeTrue())
	})

	ginkgo.It("does not count the time for which the machine has slept", func() {
		Expect(givesUpWithin(time.Second, syscall.ECONNREFUSED)).To(BeFalse())
		now = now.Add(8 * time.Hour)
		Expect(givesUpWithin(2*time.Second, syscall.ECONNREFUSED)).To(BeFalse())
	})
})
