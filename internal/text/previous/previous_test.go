package previous

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Expand", func() {
	whole := []Output{{Name: "a", Text: "One {previous}"}, {Name: "b", Text: "Two"}}
	withCut := []Output{{Name: "a", Text: "One"}, {Name: "b", Text: "Tw", Cut: true}}

	DescribeTable("replaces", func(prompt string, outputs []Output, want string) {
		Expect(Expand(prompt, outputs)).To(Equal(want))
	},
		Entry("{previous} with all outputs, and nothing within them", "<{previous}>", whole, "<One {previous}\n\nTwo>"),
		Entry("a name with its output", "{previous.b}, {previous.b}", whole, "Two, Two"),
		Entry("doubled braces with single braces", "{{previous}} {{previous.c}}", whole, "{previous} {previous.c}"),
		Entry("nothing else", "{previously} {previous. a}", whole, "{previously} {previous. a}"),
		Entry("a name although another output was cut", "{previous.a}", withCut, "One"),
	)

	DescribeTable("refuses", func(prompt, words string) {
		Expect(Expand(prompt, withCut)).Error().To(MatchError(ContainSubstring(words)))
	},
		Entry("an unknown name, and shows how to escape it", "{previous.c} {previous}", "write {{previous.c}}"),
		Entry("an output that was cut", "{previous}", `Turn "b" was cut`),
	)
})
