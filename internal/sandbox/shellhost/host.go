package shellhost

import (
	"bytes"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

func init() {
	if len(os.Args) == 3 && os.Args[1] == Argument {
		h := &host{shell: os.Args[2]}
		h.serve()
		os.Exit(0)
	}
}

type host struct {
	shell   string
	running sync.Map // From id to *os.Process.
	sending sync.Mutex
}

func (h *host) serve() {
	for {
		message, err := Read(os.Stdin)
		if err != nil {
			return
		}
		switch message.Kind {
		case Run:
			if err := h.start(message.ID, string(message.Data)); err != nil {
				h.send(Exit, message.ID, supervisor.Exit{Failure: err.Error()}.Encode())
			}
		case Kill:
			if process, found := h.running.Load(message.ID); found {
				killGroup(process.(*os.Process))
			}
		}
	}
}

func (h *host) send(kind Kind, id string, data []byte) {
	h.sending.Lock()
	defer h.sending.Unlock()
	_, _ = os.Stdout.Write(Message{Kind: kind, ID: id, Data: data}.Encode()) // If it fails, the tree is being ended.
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
	attributes := &os.ProcAttr{Files: []*os.File{nothing, outputEnd, outputEnd}, Sys: ownGroup()}
	process, err := os.StartProcess(h.shell, []string{h.shell, "-c", command}, attributes)
	if err != nil {
		_ = output.Close()
		_ = outputEnd.Close()
		return err
	}
	h.running.Store(id, process)

	// A job in the background keeps the pipe open, so a mark says where the command's own output ends.
	mark := []byte("\x00" + id)
	exited := make(chan supervisor.Exit, 1)
	go func() {
		defer outputEnd.Close()
		exited <- wait(process)
		h.running.Delete(id)
		_, _ = outputEnd.Write(mark) // The goroutine below reads until the mark arrives.
	}()
	go func() {
		defer output.Close()
		h.forward(id, output, mark)
		exit := <-exited
		h.send(Exit, id, exit.Encode())
		_, _ = io.Copy(io.Discard, output) // A closed pipe would kill a job in the background.
	}()
	return nil
}

// forward sends the output that comes before the mark.
func (h *host) forward(id string, output io.Reader, mark []byte) {
	buffer := make([]byte, 64<<10)
	held := 0 // These bytes at the start of the buffer may be the beginning of the mark.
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

func wait(process *os.Process) supervisor.Exit {
	state, err := process.Wait()
	if err != nil {
		return supervisor.Exit{Failure: err.Error()}
	}
	return supervisor.ExitOf(state.Sys().(syscall.WaitStatus))
}
