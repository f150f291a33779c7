package builtin

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/pieces"
)

// stepsOf takes a role's initial for each step, and gives each so many tokens.
func stepsOf(roles string, tokens func(i int) int) (steps []step) {
	for i, initial := range roles {
		role := map[rune]llm.Role{'u': llm.User, 'a': llm.Assistant, 't': llm.ToolResult}[initial]
		steps = append(steps, step{Message: llm.Message{Role: role, Text: strings.Repeat("x", (tokens(i)-1)*engine.BytesPerToken)}})
	}
	return steps
}

var _ = Describe("the number of steps to summarise", func() {
	DescribeTable("with 20 tokens to keep and at most 50", func(roles string, want int, tokens ...int) {
		Expect(stepsToSummarise(stepsOf(roles, func(i int) int { return tokens[i] }), 20, 50)).To(Equal(want))
	},
		Entry("keeps what fits", "uauau", 2, 10, 10, 10, 5, 5),
		Entry("is none if all fits", "uat", 0, 5, 5, 5),
		Entry("leaves out a result rather than its call", "uatat", 3, 5, 10, 5, 5, 5),
		Entry("keeps the last results, which the model has yet to see", "uatt", 1, 5, 5, 20, 20),
		Entry("gives up last results that would fill the context alone", "uatt", 4, 5, 5, 30, 30),
		Entry("keeps a prompt however long", "uau", 2, 5, 5, 100),
	)

	It("never separates a call from its results", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		for range 1000 {
			roles := "u"
			for range random.IntN(12) {
				roles += []string{"au", "at", "attt", "atu"}[random.IntN(4)]
			}
			steps := stepsOf(roles, func(int) int { return 1 + random.IntN(30) })
			Expect(roles[stepsToSummarise(steps, 60, 100):]).NotTo(HavePrefix("t"))
		}
	})
})
