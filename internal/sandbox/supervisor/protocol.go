// Package supervisor is the process between the node agent and a child. It starts the child, gives
// it a whole input or none, and exits only when the child and all its descendants are gone. It ends
// them when the child exits or when its own stdin closes, which the node agent's death also does.
//
// Any binary that imports this package becomes a supervisor when it is started under Name. That
// happens in init, which must come before the slow initialisation of the Kubernetes packages. Go
// initialises packages as their imports become ready, so this one imports little beyond os.
package supervisor

import (
	"bytes"
	"io"
	"strconv"
	"time"
)

// Name is argv[0] of a supervisor.
const Name = "piloop-supervisor"

// Grace is how long a tree has between SIGTERM and SIGKILL.
const Grace = 2 * time.Second

// A supervisor reads a Launch on stdin, and later a frame with the child's input. Its stdout and
// stderr become the child's. It has further descriptors.
const (
	// reportsFD takes two frames: why the child could not start (empty if it did), then how it ended.
	reportsFD = 3
	// lockFD is kept open until the tree is gone.
	lockFD = 4
	// rulesetFD is the Landlock ruleset of a confined child.
	rulesetFD = 5
	// stdinFD is the stdin of a child that takes its input as a stream.
	stdinFD = 6
)

const frameHeaderBytes = 10

// Frame encodes one message, so that the reader can tell whether it got all of it.
func Frame(payload []byte) []byte {
	size := strconv.Itoa(len(payload))
	frame := append(bytes.Repeat([]byte{'0'}, frameHeaderBytes-len(size)), size...)
	return append(frame, payload...)
}

// Launch is the child that a supervisor is to start. No string in it holds a NUL.
type Launch struct {
	Dir, Path string
	Args, Env []string
	// Confined takes the child's capabilities, and Landlocked puts it under the ruleset too.
	Confined, Landlocked bool
	// Streamed gives it stdinFD, in place of one whole input.
	Streamed bool
}

// Frames encodes the Launch.
func (l Launch) Frames() (frames []byte) {
	for _, list := range [][]string{{l.Dir, l.Path, strconv.FormatBool(l.Confined), strconv.FormatBool(l.Landlocked), strconv.FormatBool(l.Streamed)}, l.Args, l.Env} {
		var payload []byte
		for _, item := range list {
			payload = append(append(payload, item...), 0)
		}
		frames = append(frames, Frame(payload)...)
	}
	return frames
}

// ReadLaunch decodes what Frames has encoded.
func ReadLaunch(r io.Reader) (Launch, error) {
	var lists [3][]string
	for i := range lists {
		payload, err := ReadFrame(r)
		if err != nil {
			return Launch{}, err
		}
		for len(payload) > 0 {
			var item []byte
			item, payload, _ = bytes.Cut(payload, []byte{0})
			lists[i] = append(lists[i], string(item))
		}
	}
	head := lists[0]
	return Launch{
		Dir: head[0], Path: head[1], Args: lists[1], Env: lists[2],
		Confined: head[2] == "true", Landlocked: head[3] == "true", Streamed: head[4] == "true",
	}, nil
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
