package frontmatter

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

type fields = map[string]any

var fieldStart = regexp.MustCompile(`(?m)^(name|description):`)

// An expected value is either the fields, or words from the error.
var _ = DescribeTable("Parse and ParseLenient", func(content string, strict, lenient any) {
	expect := func(want any, document Document, err error) {
		GinkgoHelper()
		if words, fails := want.(string); fails {
			Expect(err).To(MatchError(ContainSubstring(words)))
			return
		}
		Expect(err).NotTo(HaveOccurred())
		Expect(document).To(Equal(Document{Fields: want.(fields), Body: "Body"}))
	}
	document, err := Parse(content)
	expect(strict, document, err)
	document, err = ParseLenient(content, fieldStart)
	expect(lenient, document, err)
},
	Entry("plain YAML", "---\nname: a\n---\nBody\n", fields{"name": "a"}, fields{"name": "a"}),
	Entry("CRLF", "---\r\nname: a\r\n---\r\nBody", fields{"name": "a"}, fields{"name": "a"}),
	Entry("only a comment", "---\n# none\n---\nBody", fields{}, fields{}),
	Entry("a number", "---\nname: 007\n---\nBody", fields{}, fields{"name": "007"}),
	Entry("a date", "---\nname: 2024-01-01\n---\nBody", fields{"name": "2024-01-01"}, fields{"name": "2024-01-01"}),
	Entry("a list", "---\nname: [a]\n---\nBody", fields{}, fields{"name": []any{"a"}}),
	Entry("an alias", "---\nx: &x a\nname: *x\n---\nBody", fields{"x": "a", "name": "a"}, fields{"x": "a", "name": "a"}),
	Entry("a # in a description", "---\ndescription: a #1\n---\nBody", fields{"description": "a"}, fields{"description": "a #1"}),
	Entry("an unquoted colon", "---\ndescription: a: b\n---\nBody", "not YAML", fields{"description": "a: b"}),
	Entry("a repeated field", "---\nname: a\nname: b\n---\nBody", fields{"name": "b"}, "twice"),
	Entry("a blank first line", "\n---\nname: a\n---\nBody", "does not begin", fields{"name": "a"}),
	Entry("text after the closing fence", "---\nname: a\n--- Body", fields{"name": "a"}, "does not begin"),
	Entry("no closing fence", "---\nname: a\n", "does not begin", "does not begin"),
	Entry("no mapping", "---\nwords\n---\nBody", "not YAML", "has no field"),
)
