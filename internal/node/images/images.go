// Package images converts a picture so that every provider accepts it. With one damaged or oversized picture
// in a conversation, the provider would refuse every later request.
package images

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	_ "image/gif" // Registers the format with image.Decode.
	"image/jpeg"
	"image/png"
	"io"

	_ "golang.org/x/image/bmp" // Registers the format.
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // Registers the format.

	"github.com/piloop/piloop/pkg/engine"
)

const (
	// MaxFileBytes and maxPixels bound the memory that one picture takes in the node agent.
	MaxFileBytes = 32 << 20
	maxPixels    = 50_000_000

	// maxSide and maxBytes are within the limits of all providers. maxBytes comes to 4.5 MiB in base64.
	maxSide     = 2000
	maxBytes    = 3456 << 10
	jpegQuality = 80
)

// IsImage reports whether the content begins as a picture in a format that Fit takes.
func IsImage(content io.Reader) bool {
	_, _, err := image.DecodeConfig(content)
	return err == nil
}

// Fit returns the picture unchanged if all providers accept it, and otherwise converts and shrinks it.
func Fit(content []byte) (engine.Image, error) {
	content = fixChecksums(content)
	size, format, err := image.DecodeConfig(bytes.NewReader(content))
	if err != nil {
		return engine.Image{}, fmt.Errorf("it is no PNG, JPEG, GIF, WebP or BMP: %w", err)
	}
	if len(content) > MaxFileBytes || int64(size.Width)*int64(size.Height) > maxPixels {
		return engine.Image{}, fmt.Errorf("it is over %d MiB or %d megapixels; make a smaller copy", MaxFileBytes>>20, maxPixels/1_000_000)
	}
	picture, _, err := image.Decode(bytes.NewReader(content))
	if err != nil {
		return engine.Image{}, fmt.Errorf("it is damaged: %w", err)
	}
	acceptedEverywhere := format == "png" || format == "jpeg" || format == "webp"
	if acceptedEverywhere && max(size.Width, size.Height) <= maxSide && len(content) <= maxBytes {
		return engine.Image{MIMEType: "image/" + format, Data: content}, nil
	}
	return encode(shrink(picture))
}

// fixChecksums corrects the checksums of a PNG's chunks. Viewers ignore a wrong checksum, so such files are common.
// Damaged pixels are still noticed, since they have a checksum of their own.
func fixChecksums(content []byte) []byte {
	const signature = "\x89PNG\r\n\x1a\n"
	const lengthBytes, typeBytes, sumBytes = 4, 4, 4
	if !bytes.HasPrefix(content, []byte(signature)) {
		return content
	}
	fixed := bytes.Clone(content)
	for chunk := fixed[len(signature):]; len(chunk) >= lengthBytes; {
		end := lengthBytes + typeBytes + int(binary.BigEndian.Uint32(chunk))
		if end+sumBytes > len(chunk) {
			break
		}
		binary.BigEndian.PutUint32(chunk[end:], crc32.ChecksumIEEE(chunk[lengthBytes:end]))
		chunk = chunk[end+sumBytes:]
	}
	return fixed
}

// shrink puts the picture on white, since JPEG has no transparency.
func shrink(picture image.Image) image.Image {
	size := picture.Bounds().Size()
	if longest := max(size.X, size.Y); longest > maxSide {
		size = image.Pt(max(size.X*maxSide/longest, 1), max(size.Y*maxSide/longest, 1))
	}
	small := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(small, small.Bounds(), image.White, image.Point{}, draw.Src)
	draw.BiLinear.Scale(small, small.Bounds(), picture, picture.Bounds(), draw.Over, nil)
	return small
}

// encode prefers PNG, which keeps the text of a screenshot sharp.
func encode(picture image.Image) (engine.Image, error) {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		return engine.Image{}, err
	}
	if encoded.Len() <= maxBytes {
		return engine.Image{MIMEType: "image/png", Data: encoded.Bytes()}, nil
	}
	encoded.Reset()
	if err := jpeg.Encode(&encoded, picture, &jpeg.Options{Quality: jpegQuality}); err != nil {
		return engine.Image{}, err
	}
	return engine.Image{MIMEType: "image/jpeg", Data: encoded.Bytes()}, nil
}
