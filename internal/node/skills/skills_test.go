package skills

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("Check", func() {
	It("reads a name and a description, also from a file with a byte-order mark and CRLF", func() {
		name, description, err := Check([]byte("\ufeff---\r\nname: review\r\ndescription: >\r\n  Reviews\r\n  code.\r\n---\r\nBody"))
		Expect([]any{name, description, err}).To(Equal([]any{"review", "Reviews code.", nil}))
	})

	It("takes what Pi only warns of", func() {
		long := strings.Repeat("x", 1025)
		name, description, err := Check([]byte("---\nname: My skill\ndescription: " + long + "\n---"))
		Expect([]any{name, description, err}).To(Equal([]any{"My skill", long, nil}))
	})

	It("takes the fields' names in any case, and a name that is not text for none", func() {
		name, description, err := Check([]byte("---\nname: 7\nDescription: Reviews.\n---"))
		Expect([]any{name, description, err}).To(Equal([]any{"", "Reviews.", nil}))
	})

	DescribeTable("names the fault", func(content, words string) {
		Expect(Check([]byte(content))).Error().To(MatchError(ContainSubstring(words)))
	},
		Entry("no frontmatter", "# Review", "frontmatter"),
		Entry("frontmatter that is not first", "\n---\ndescription: x\n---", "does not begin"),
		Entry("an unquoted colon", "---\ndescription: Use when: always\n---", "quote"),
		Entry("no description", "---\nname: a\n---", "no description"),
	)
})
