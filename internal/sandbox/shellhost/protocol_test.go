package shellhost

import (
	"bytes"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

// The host itself is tested through the bash tool, in internal/builtin/tools.
var _ = Describe("a Message", func() {
	DescribeTable("is read as it was encoded", func(data string) {
		message := Message{Kind: Output, ID: "A1", Data: []byte(data)}
		Expect(Read(bytes.NewReader(message.Encode()))).To(Equal(message))
	},
		Entry("with no data", ""),
		Entry("with spaces and binary data", " a b\x00\xff\n"),
	)

	It("is refused without a kind", func() {
		Expect(Read(bytes.NewReader(supervisor.Frame(nil)))).Error().To(HaveOccurred())
	})
})
