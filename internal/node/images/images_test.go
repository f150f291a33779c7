package images

import (
	"bytes"
	"image"
	"image/gif"
	"image/png"
	"math/rand/v2"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func asPNG(picture image.Image) []byte {
	var encoded bytes.Buffer
	Expect(png.Encode(&encoded, picture)).To(Succeed())
	return encoded.Bytes()
}

var _ = Describe("Fit", func() {
	fitted := func(content []byte) []any {
		fit, err := Fit(content)
		Expect(err).NotTo(HaveOccurred())
		Expect(len(fit.Data)).To(BeNumerically("<=", maxBytes))
		size, format, err := image.DecodeConfig(bytes.NewReader(fit.Data))
		Expect(fit.MIMEType, err).To(Equal("image/" + format))
		return []any{format, size.Width, size.Height}
	}

	It("leaves a picture alone that providers take", func() {
		content := asPNG(image.NewGray(image.Rect(0, 0, 9, 9)))
		Expect(Fit(content)).To(HaveField("Data", content))
	})

	It("corrects a wrong checksum, which viewers ignore", func() {
		content := asPNG(image.NewGray(image.Rect(0, 0, 9, 9)))
		wrong := bytes.Clone(content)
		wrong[len(wrong)-1]++
		Expect(Fit(wrong)).To(HaveField("Data", content))
	})

	It("shrinks a wide one, converts a GIF, and compresses a heavy one", func() {
		Expect(fitted(asPNG(image.NewGray(image.Rect(0, 0, 8000, 40))))).To(Equal([]any{"png", 2000, 10}))

		var animation bytes.Buffer
		Expect(gif.Encode(&animation, image.NewGray(image.Rect(0, 0, 9, 9)), nil)).To(Succeed())
		Expect(fitted(animation.Bytes())).To(Equal([]any{"png", 9, 9}))

		noise := image.NewNRGBA(image.Rect(0, 0, 1200, 1200))
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
		Expect(fitted(asPNG(noise))).To(Equal([]any{"jpeg", 1200, 1200}))
	})

	It("refuses one that is damaged or vast, and takes no text for one", func() {
		content := asPNG(image.NewGray(image.Rect(0, 0, 9, 9)))
		Expect(Fit(content[:len(content)-20])).Error().To(MatchError(ContainSubstring("damaged")))
		Expect(Fit([]byte("GIF89a\xff\xff\xff\xff\x00\x00\x00"))).Error().To(MatchError(ContainSubstring("megapixels")))
		Expect(IsImage(strings.NewReader("BMW is a maker of cars, and this is a text about it, long enough for a header."))).To(BeFalse())
	})
})
