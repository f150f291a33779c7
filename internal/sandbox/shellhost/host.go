package shellhost

import (
	"bytes"
	"io"
	"os"
	"sync"
)

func init() {
	if len(os.Args) == 3 && os.Args[1] == Argument {
		(&host{shell: os.Args[2]}).serve()
		os.Exit(0)
	}
}

type host struct {
	shell   string
	running sync.Map // From id to *os.Process.
	sending sync.Mutex
}

func (h *host) serve() {
	for message, err := Read(os.Stdin); err == nil; message, err = Read(os.Stdin) {
		if process, found := h.running.Load(message.ID); found && message.Kind == Kill {
			killGroup(process.(*os.Process))
		} else if message.Kind == Run {
			if err := h.start(message.ID, string(message.Data)); err != nil {
				h.send(Exit, message.ID, []byte(err.Error()))
			}
		}
	}
}

func (h *host) send(kind Kind, id string, data []byte) {
	h.sending.Lock()
	defer h.sending.Unlock()
	_, _ = os.Stdout.Write(Message{kind, id, data}.Encode()) // If it fails, the tree is being ended.
}

func (h *host) start(id, command string) error {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer nothing.Close()
	output, outputEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	process, err := os.StartProcess(h.shell, []string{h.shell, "-c", command}, &os.ProcAttr{Files: []*os.File{nothing, outputEnd, outputEnd}, Sys: ownGroup()})
	if err != nil {
		_, _ = output.Close(), outputEnd.Close()
		return err
	}
	h.running.Store(id, process)

	// A job in the background keeps the pipe open, so a mark says where the command's own output ends.
	mark, failure := []byte("\x00"+id), make(chan string, 1)
	go func() {
		defer outputEnd.Close()
		state, err := process.Wait()
		h.running.Delete(id)
		failure <- describe(state, err)
		_, _ = outputEnd.Write(mark) // The reader below is there until it has come.
	}()
	go func() {
		defer output.Close()
		h.forward(id, output, mark)
		h.send(Exit, id, []byte(<-failure))
		_, _ = io.Copy(io.Discard, output) // Such a job would die of a closed pipe.
	}()
	return nil
}

// forward sends what comes before the mark.
func (h *host) forward(id string, output io.Reader, mark []byte) {
	buffer, held := make([]byte, 64<<10), 0
	for {
		n, err := output.Read(buffer[held:])
		read, _, found := bytes.Cut(buffer[:held+n], mark)
		if found || err != nil {
			h.send(Output, id, read)
			return
		}
		safe := max(len(read)-len(mark), 0)
		h.send(Output, id, read[:safe])
		held = copy(buffer, read[safe:])
	}
}

func describe(state *os.ProcessState, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case state.Success():
		return ""
	}
	return state.String()
}
