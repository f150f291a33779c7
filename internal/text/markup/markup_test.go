package markup

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/pieces"
)

var fragments = []string{
	"call:", "response:", "bash", "{", "}", `<|"|>`, "<|", "|>", "<", ">", "turn", "model",
	"thought", "`", "```", "\n", " ", "é", "c", "r", "\x00",
}

var _ = Describe("Strip", func() {
	DescribeTable("removes markup", func(text, want string) { Expect(Strip(text)).To(Equal(want)) },
		Entry("a call", "Looking.call:bash{command:ls} Done.", "Looking. Done."),
		Entry("a response", "a response:read{ok:true}b", "a b"),
		Entry("nested braces", "call:edit{a:{b:{}}}!", "!"),
		Entry("braces in quotes", `call:bash{command:<|"|>echo }}{<|"|>}!`, "!"),
		Entry("a call between tokens", `<|tool_call>call:ls{}<tool_call|>ok`, "ok"),
		Entry("two calls in a row", "call:a{}call:b.c-d{}", ""),
		Entry("a token with its role", "<|turn>model\nHello<turn|>", "\nHello"),
		Entry("a role at the very end", "Hello<|channel>thought", "Hello"),
		Entry("a token, but not the word that only begins like a role", "<|turn>models", "models"),
		Entry("a token, but not a word that is no role", "<|turn>Hello", "Hello"),
		Entry("a token after a false start", "<<turn|>", "<"),
		Entry("markup after code has closed", "`a` <turn|>\n```\nb\n```\n<turn|>", "`a` \n```\nb\n```\n"),
		Entry("markup on the line after a stray backtick", "it`s\n<turn|>", "it`s\n"),
	)

	DescribeTable("keeps byte for byte", func(text string) { Expect(Strip(text)).To(Equal(text)) },
		Entry("nothing", ""),
		Entry("prose", "The call: a response: {yes}. I recall:this{thing}."),
		Entry("operators", "a <| b |> c <|> d || e < f > g"),
		Entry("generics and HTML", "Map<K,V> <div>x</div> <a|b>"),
		Entry("other models' tokens", "<|im_end|>"),
		Entry("minified JavaScript", "{call:function(){return 1},response:{ok:1}}"),
		Entry("a call that never closes", "call:bash{command:{ls}"),
		Entry("a call's head at the end", "see call:bash"),
		Entry("inline code", "Gemma writes `call:ls{}` and ``<|turn>`model``."),
		Entry("a fence", "```go\nx := T{response:Reply{OK: true}}\n`<turn|>\n```"),
		Entry("bytes that are not text", "\x00\xff<\x00\r\n\u2028"),
	)

	It("gives the same result however the text is split", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		var reused Stripper
		for range 20000 {
			text := random.Text(24, fragments...)
			Expect(random.Through(&reused, text)).To(Equal(Strip(text)), "%q", text)
		}
	})

	It("removes exactly the markup that is put into prose", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		for range 2000 {
			var text, prose strings.Builder
			for range 5 {
				words := " " + random.Text(6, "call", "response ", ": ", "{", "}", "< ", "é", "\n") + " "
				prose.WriteString(words)
				text.WriteString(words + random.Text(2, "<|turn>user<turn|>", `call:f{a:<|"|>}<|"|>,b:{}}`, "<x|>"))
			}
			Expect(random.Through(&Stripper{}, text.String())).To(Equal(prose.String()))
		}
	})

	It("passes ordinary text on at once", func() {
		Expect(new(Stripper).Push("Hello, world. ")).To(Equal("Hello, world. "))
	})

	It("holds back a bounded amount of a run of open calls, and loses none of it", func() {
		var s Stripper
		const piece, count = "call:a{", 200_000
		shown := 0
		for i := range count {
			shown += len(s.Push(piece))
			if (i+1)*len(piece)-shown > MaxHeld {
				Fail("held back more than MaxHeld")
			}
		}
		Expect(shown + len(s.Flush())).To(Equal(count * len(piece)))
	})
})

func FuzzStrip(f *testing.F) {
	f.Add(strings.Join(fragments, ""), int64(1))
	f.Add(`<|tool_call>call:ls{a:<|"|>}<|"|>}<tool_call|><|turn>model`, int64(2))
	f.Fuzz(func(t *testing.T, text string, seed int64) {
		g := NewWithT(t)
		stripped := Strip(text)
		g.Expect(pieces.Seeded(seed).Through(&Stripper{}, text)).To(Equal(stripped))
		g.Expect(len(stripped)).To(BeNumerically("<=", len(text)))
		if !strings.ContainsAny(text, "|{") {
			g.Expect(stripped).To(Equal(text))
		}
	})
}
