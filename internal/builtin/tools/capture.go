package tools

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
)

// maxKeptBytes bounds the file with a command's output, so that a command that never stops printing cannot fill the disk.
const maxKeptBytes = 64 << 20

// capture keeps the end of a command's output, and all of a long output in a file.
type capture struct {
	dir string

	tail        []byte
	size, lines int
	// path is set once the output is too long. file is nil if it could not be written.
	path string
	file *os.File
}

func (c *capture) Write(p []byte) (int, error) {
	c.tail = append(c.tail, p...)
	c.size += len(p)
	c.lines += bytes.Count(p, []byte{'\n'})
	switch {
	case c.path == "" && (c.size > maxBytes || c.lines >= maxLines):
		c.create()
		c.keep(c.tail)
	case c.size <= maxKeptBytes:
		c.keep(p)
	}
	if len(c.tail) > 4*maxBytes {
		c.tail = append(c.tail[:0], c.tail[len(c.tail)-2*maxBytes:]...)
	}
	return len(p), nil
}

// create follows no link, since it takes only a name that does not exist.
func (c *capture) create() {
	c.path = filepath.Join(c.dir, "piloop-output-"+rand.Text()[:8])
	c.file, _ = os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) // The result is useful even without the file.
}

func (c *capture) keep(p []byte) {
	if c.file == nil {
		return
	}
	if _, err := c.file.Write(p); err != nil {
		_ = c.file.Close()
		c.file = nil
	}
}

// finish closes the file, and returns the end of the output with a note on where the rest is.
func (c *capture) finish() string {
	kept := c.file != nil && c.file.Close() == nil
	text := string(lastLines(c.tail))
	switch {
	case len(text) == c.size:
		return text
	case !kept:
		return withNote(text, "This is the end of %d bytes. The rest could not be kept.", c.size)
	case c.size > maxKeptBytes:
		return withNote(text, "This is the end of %d bytes. The first %d MiB are in %s", c.size, maxKeptBytes>>20, c.path)
	}
	return withNote(text, "This is the end of %d bytes. All are in %s", c.size, c.path)
}

// lastLines returns the whole lines at the end that fit a result, or the end of a last line that does not fit.
func lastLines(text []byte) []byte {
	start := len(text)
	for lines := 0; lines < maxLines && start > 0; lines++ {
		previous := bytes.LastIndexByte(text[:start-1], '\n') + 1
		if len(text)-previous > maxBytes {
			break
		}
		start = previous
	}
	if start == len(text) {
		start = max(len(text)-maxBytes, 0)
	}
	return text[start:]
}
