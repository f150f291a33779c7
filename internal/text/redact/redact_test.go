package redact

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/pieces"
)

var _ = Describe("Secrets", func() {
	DescribeTable("String", func(secrets []string, text, want string) { Expect(New(secrets...).String(text)).To(Equal(want)) },
		Entry("hides each occurrence", []string{"sk-12345"}, "a sk-12345sk-12345 sk-1234", "a [redacted][redacted] sk-1234"),
		Entry("hides the longer of two that begin alike", []string{"sk-12345", "sk-12345678"}, "sk-12345678", Mark),
		Entry("hides it inside JSON and URLs", []string{`pass"wo/rd`}, `pass\"wo/rd pass%22wo%2Frd`, Mark+" "+Mark),
		Entry("leaves text alone for a dummy key", []string{"ollama", ""}, "ollama runs", "ollama runs"),
	)

	It("hides a secret anywhere in JSON, however it is escaped, and keeps numbers exact", func() {
		Expect(New("sk-12345").JSON([]byte(`{"sk-12345":["\u0073k-12345",12345678901234567890]}`))).
			To(BeEquivalentTo(`{"[redacted]":["[redacted]",12345678901234567890]}`))
	})

	It("gives the same result however a stream is split", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		secrets := New("abababab", "ababababc", "cabababa")
		for range 20000 {
			text := random.Text(30, "ab", "a", "b", "c", " ")
			streamed := random.Through(&Stream{Secrets: secrets}, text)
			Expect(streamed).To(Equal(secrets.String(text)))
			Expect(secrets.In(streamed)).To(BeFalse())
		}
	})
})

var _ = Describe("a sealed document", func() {
	const document = `{"text":"is dummy \"quoted\" secret"}`
	secrets := New(`dummy "quoted" secret`)

	DescribeTable("has no secret, and is unsealed", func(with Secrets, want string) {
		sealed, err := secrets.Seal([]byte(document))
		Expect(err).NotTo(HaveOccurred())
		Expect(string(sealed)).NotTo(ContainSubstring("quoted"))
		Expect(with.Unseal(sealed)).To(MatchJSON(want))
	},
		Entry("whole with the same secrets", secrets, document),
		Entry("with a mark in place of a secret that is gone", New("another secret"), `{"text":"is [redacted]"}`),
	)
})

func FuzzStream(f *testing.F) {
	f.Add("sk-12345", "key: sk-1sk-12345.", int64(1))
	f.Fuzz(func(t *testing.T, secret, text string, seed int64) {
		secrets := New(secret)
		NewWithT(t).Expect(pieces.Seeded(seed).Through(&Stream{Secrets: secrets}, text+secret)).To(Equal(secrets.String(text + secret)))
	})
}
