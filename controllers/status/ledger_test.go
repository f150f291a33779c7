package status

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
)

var _ = Describe("A Ledger", func() {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	request := func(at time.Time, cost float64) []events.Spending {
		spent := events.Totals{Requests: 1, Usage: events.Usage{InputTokens: 10}, CostUSD: cost, Priced: cost > 0}
		return []events.Spending{{Number: at.UnixMicro(), Time: at, Spent: spent}}
	}

	It("takes each request of each node once, and says if a cost is not whole", func() {
		var ledger v1alpha1.Ledger
		Book(&ledger, "a", request(start, 0.1), start)
		Book(&ledger, "a", request(start, 0.1), start)
		Book(&ledger, "b", request(start, 0.2), start)
		Expect(ledger.Total).To(Equal(v1alpha1.Usage{Requests: 2, InputTokens: 20, CostUSD: "0.3"}))
		Book(&ledger, "a", request(start.Add(time.Second), 0), start)
		Expect(ledger.Entries).To(HaveExactElements(HaveField("Usage.PartlyPriced", true)))
	})

	It("stays small and whole through months of work, and keeps the last days apart", func() {
		var ledger v1alpha1.Ledger
		const step, length = 20 * time.Minute, 100 * day
		for at := start; at.Before(start.Add(length)); at = at.Add(step) {
			Book(&ledger, "a", request(at, 0.01), at)
		}
		Expect(len(ledger.Entries)).To(BeNumerically("<", 100))
		Expect(ledger.Total).To(And(HaveField("Requests", int64(length/step)), HaveField("CostUSD", v1alpha1.USD("72"))))

		var lastMonth int64
		for _, entry := range ledger.Entries {
			if !entry.Time.Time.Before(start.Add(length - 30*day)) {
				lastMonth += entry.Usage.Requests
			}
		}
		Expect(lastMonth).To(BeEquivalentTo(30 * day / step))
	})
})
