package nodeagent

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = DescribeTable("an object that waits for something unwatched is reconciled again", func(waited, want time.Duration) {
	clock := clocktesting.NewFakeClock(time.Time{})
	r, key := newRechecks(clock), client.ObjectKey{Name: "s"}
	r.after(key, true)
	clock.Step(waited)
	Expect(r.after(key, true)).To(Equal(want))

	Expect(r.after(key, false)).To(BeZero())
	Expect(r.after(key, true)).To(Equal(time.Second), "A new wait begins anew.")
},
	Entry("each second at first", 5*time.Second, time.Second),
	Entry("less often later", time.Minute, 6*time.Second),
	Entry("but never rarely", 24*time.Hour, 30*time.Second),
)
