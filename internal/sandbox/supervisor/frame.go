package supervisor

import (
	"bytes"
	"io"
	"strconv"
)

// A frame begins with its payload's length, in this many decimal digits.
const frameHeaderBytes = 10

// Frame encodes one message, so that the reader knows whether it got all of it.
func Frame(payload []byte) []byte {
	size := strconv.Itoa(len(payload))
	frame := append(bytes.Repeat([]byte{'0'}, frameHeaderBytes-len(size)), size...)
	return append(frame, payload...)
}

// ReadFrame returns the next message whole, or an error.
func ReadFrame(r io.Reader) ([]byte, error) {
	header := make([]byte, frameHeaderBytes)
	if _, err := io.ReadFull(r, header); err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(string(header), 10, 31)
	if err != nil {
		return nil, err
	}
	payload := make([]byte, size)
	if _, err := io.ReadFull(r, payload); err != nil {
		return nil, err
	}
	return payload, nil
}

// fields are the named values of a message. Each is encoded as name=value and a NUL. A list repeats its name.
type fields map[string][]string

func (f fields) encode() []byte {
	var payload []byte
	for name, values := range f {
		for _, value := range values {
			payload = append(payload, name+"="+value+"\x00"...)
		}
	}
	return payload
}

func decodeFields(payload []byte) fields {
	f := fields{}
	for item := range bytes.SplitSeq(payload, []byte{0}) {
		if name, value, found := bytes.Cut(item, []byte{'='}); found {
			f[string(name)] = append(f[string(name)], string(value))
		}
	}
	return f
}

func (f fields) text(name string) string {
	if len(f[name]) == 0 {
		return ""
	}
	return f[name][0]
}

func (f fields) flag(name string) bool { return f.text(name) == "true" }
