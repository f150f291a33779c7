package clip

import (
	"strings"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("clipping", func() {
	It("keeps both ends and counts what it cut", func() {
		Expect(Middle("start"+strings.Repeat("-", 100)+"..end", 58)).To(Equal("start\n[… 100 bytes cut …]\n..end"))
		Expect(Middle("short", 5)).To(Equal("short"))
	})

	It("stays within the limit and never splits a character", func() {
		text := strings.Repeat("a€𝄞é", 40)
		for limit := 48; limit < len(text); limit++ {
			for _, clipped := range []string{Head(text, limit), Middle(text, limit)} {
				Expect(len(clipped)).To(BeNumerically("<=", limit))
				Expect(utf8.ValidString(clipped)).To(BeTrue())
			}
			Expect(len(Head(text, limit))).To(BeNumerically(">", limit-utf8.UTFMax))
		}
	})
})
