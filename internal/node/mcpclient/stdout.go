package mcpclient

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

// messageFilter skips the lines of a server's stdout that are not messages. Many servers print a banner or
// their log there, and the SDK would disconnect at the first such line.
type messageFilter struct {
	io.Closer
	lines   *bufio.Scanner
	pending []byte
}

func onlyMessages(stdout io.ReadCloser) io.ReadCloser {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxMessageBytes)
	return &messageFilter{Closer: stdout, lines: lines}
}

func (f *messageFilter) Read(p []byte) (int, error) {
	for len(f.pending) == 0 {
		if !f.lines.Scan() {
			if err := f.lines.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		if line := bytes.TrimSpace(f.lines.Bytes()); bytes.Contains(line, []byte(`"jsonrpc"`)) && json.Valid(line) {
			f.pending = append(bytes.Clone(line), '\n')
		}
	}
	n := copy(p, f.pending)
	f.pending = f.pending[n:]
	return n, nil
}
