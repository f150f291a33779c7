package events

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Read", func() {
	DescribeTable("yields every event in order", func(ctx context.Context, count, size int) {
		batch := make([]Event, count)
		for i := range batch {
			batch[i] = said("t", strings.Repeat("\t", size))
		}
		Expect(log.Append("a", batch...)).To(Succeed())

		read := decoded(log.Read(ctx, Query{Session: "a"}))
		Expect(read).To(HaveLen(count))
		for i, event := range read {
			Expect(event.ID).To(Equal(batch[i].ID))
			Expect(event.Text()).To(HaveLen(size))
		}
	},
		Entry("when there are more than a chunk holds", 2*chunkEvents+1, 1),
		Entry("when each is larger than a chunk", 3, chunkBytes))

	It("reports a gap as damage", func(ctx context.Context) {
		Expect(log.Append("a", said("t", "1"), said("t", "2"), said("t", "3"))).To(Succeed())
		Expect(log.db.ExecContext(ctx, "DELETE FROM events WHERE seq = 2")).Error().NotTo(HaveOccurred())
		var failure error
		for _, err := range log.Read(ctx, Query{Session: "a"}) {
			failure = err
		}
		Expect(failure).To(MatchError("the log is damaged: event 3 follows event 1"))
	})
})

var _ = DescribeTable("The final answer", func(expected string, turn ...Event) {
	var answer Answer
	for _, event := range turn {
		answer.Add(event)
	}
	Expect(answer.Text).To(Equal(expected))
},
	Entry("is the last message", "Done.", said("t", "First."), said("t", "Done."), NewIdle("completed")),
	Entry("is empty if a call follows the last message", "", said("t", "Let me look."), NewToolUse("ls", nil)),
	Entry("can come after a call", "Done.", NewToolUse("ls", nil), said("t", "Done.")))
