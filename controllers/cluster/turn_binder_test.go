package cluster

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
)

var _ = Describe("unbound Turns", func() {
	aTurn := func(order, second int64, version string) v1alpha1.Turn {
		created := metav1.NewTime(time.Unix(second, 0))
		return v1alpha1.Turn{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: created, ResourceVersion: version},
			Status:     v1alpha1.TurnStatus{Order: order},
		}
	}

	DescribeTable("are sorted", func(first, second v1alpha1.Turn) {
		bound := aTurn(7, 0, "1")
		bound.Status.NodeName = "a"
		unbound, lastOrder := unboundInOrder([]v1alpha1.Turn{second, bound, first})
		Expect(unbound).To(HaveExactElements(&first, &second))
		Expect(lastOrder).To(BeEquivalentTo(7))
	},
		Entry("by the order that they have", aTurn(1, 9, "9"), aTurn(2, 1, "1")),
		Entry("with an order before those without", aTurn(3, 9, "9"), aTurn(0, 1, "1")),
		Entry("by their second of creation", aTurn(0, 1, "9"), aTurn(0, 2, "1")),
		Entry("within a second by their version, as a number", aTurn(0, 1, "99"), aTurn(0, 1, "100")),
	)
})
