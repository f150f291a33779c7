// Package shellhost is the confined process that runs all of a Turn's shell commands. Commands that
// were confined one by one could not signal each other, so none could end a server that another has started.
//
// As with the supervisor, a binary that imports this package becomes the host in init, and for the
// same reason it imports little.
package shellhost

import (
	"bytes"
	"io"

	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

// Argument is the host's first argument. The second is the path of the shell.
const Argument = "--piloop-shell-host"

// Kind says what a Message is.
type Kind byte

// The host reads Run and Kill on stdin. It writes Output, and then Exit, to stdout.
const (
	Run    Kind = 'r'
	Kill   Kind = 'k'
	Output Kind = 'o'
	Exit   Kind = 'e'
)

// Message is about one command.
type Message struct {
	Kind Kind
	// ID is random, so that no output holds it. It has no space.
	ID   string
	Data []byte
}

// Encode returns the frame that Read takes.
func (m Message) Encode() []byte {
	return supervisor.Frame(append([]byte(string(m.Kind)+m.ID+" "), m.Data...))
}

// Exit returns the content of a Message of that kind.
func (m Message) Exit() supervisor.Exit { return supervisor.DecodeExit(m.Data) }

// Read returns the next message.
func Read(r io.Reader) (Message, error) {
	frame, err := supervisor.ReadFrame(r)
	if err != nil {
		return Message{}, err
	}
	head, data, _ := bytes.Cut(frame, []byte{' '})
	if len(head) == 0 {
		return Message{}, io.ErrUnexpectedEOF
	}
	return Message{Kind: Kind(head[0]), ID: string(head[1:]), Data: data}, nil
}
