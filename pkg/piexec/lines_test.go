package piexec

import (
	"errors"
	"io"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/pieces"
)

const overLimit = "<too long>"

func notRepeat(kind string) need {
	if kind == "repeat" {
		return nothing
	}
	return wholeLine
}

func readLines(limit int, chunks ...string) (lines []string) {
	readers := make([]io.Reader, len(chunks))
	for i, chunk := range chunks {
		readers[i] = strings.NewReader(chunk)
	}
	reader := newLineReader(io.MultiReader(readers...), limit, notRepeat)
	for {
		next, err := reader.next()
		switch {
		case errors.Is(err, io.EOF):
			return lines
		case next.tooLong:
			lines = append(lines, overLimit)
		default:
			lines = append(lines, string(next.text))
		}
	}
}

// linesOf is the plain definition, which holds everything.
func linesOf(limit int, text string) (lines []string) {
	for line := range strings.Lines(text) {
		switch line = strings.TrimSuffix(line, "\n"); {
		case strings.HasPrefix(line, `{"type":"repeat"`):
		case len(line) > limit:
			lines = append(lines, overLimit)
		default:
			lines = append(lines, line)
		}
	}
	return lines
}

var _ = Describe("the line reader", func() {
	It("splits on LF alone, and takes a last line without one", func() {
		Expect(readLines(100, "a\u2028b\rc\n\nd")).To(Equal([]string{"a\u2028b\rc", "", "d"}))
	})

	It("takes a line at the limit, flags one over it, and goes on", func() {
		Expect(readLines(3, "abc\nabcd\nx\n")).To(Equal([]string{"abc", overLimit, "x"}))
	})

	It("passes over a huge repeat without holding it", func() {
		chunks := []string{`{"type":"repeat","text":"`}
		for block := strings.Repeat("x", 1<<20); len(chunks) < 200; {
			chunks = append(chunks, block)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		Expect(readLines(MaxLineBytes, append(chunks, "\"}\nnext\n")...)).To(Equal([]string{"next"}))
		runtime.ReadMemStats(&after)
		Expect(after.TotalAlloc - before.TotalAlloc).To(BeNumerically("<", 4<<20))
	})

	It("agrees with the plain definition however the bytes arrive", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		long := strings.Repeat("y", readBufferBytes-3)
		for range 300 {
			text := random.Text(12, "\n", "\n", "\r", "abc", `{"type":"repeat"`, `{"type":"other"`, long)
			limit := random.IntN(3 * readBufferBytes)
			Expect(readLines(limit, random.Split(text)...)).To(Equal(linesOf(limit, text)))
		}
	})
})

func FuzzLineReader(f *testing.F) {
	f.Add("a\r\n{\"type\":\"repeat\"}\n{\"type\":\"other\"}\n\nlong line", uint8(8), int64(1))
	f.Fuzz(func(t *testing.T, text string, limit uint8, seed int64) {
		NewWithT(t).Expect(readLines(int(limit), pieces.Seeded(seed).Split(text)...)).To(Equal(linesOf(int(limit), text)))
	})
}
