package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/atomicwriter"

	"github.com/piloop/piloop/internal/storage/disk"
)

// maxInstructionBytes is about half of a usual context window.
const maxInstructionBytes = 256 << 10

var errTooLarge = fmt.Errorf("it is over %d KiB; shorten it", maxInstructionBytes>>10)

// readJSON leaves the value as it is if the file does not exist.
func readJSON(path string, value any) error {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(content, value)
}

// writeJSON replaces a file in one step, even across a loss of power.
func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, content, 0o600)
}

// writeTextFiles writes files by their paths below dir, and skips the empty ones. It ends every line with a line feed,
// which ssh insists on, however a Secret was saved.
func writeTextFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if text == "" {
			continue
		}
		text = strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) + "\n"
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// readUntrusted reads a file that the agent may have replaced. It neither waits on a pipe nor reads without bound.
func readUntrusted(root *os.Root, path string) ([]byte, error) {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxInstructionBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxInstructionBytes {
		return nil, errTooLarge
	}
	return content, nil
}

// scratchDir makes a directory for one operation, out of the agent's reach. The caller passes it to removeScratch.
func (w *Workspace) scratchDir() (string, error) {
	parent := w.private("scratch")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), w.store.id) { // An earlier node agent died while using it.
			removeScratch(filepath.Join(parent, entry.Name()))
		}
	}
	return os.MkdirTemp(parent, w.store.id)
}

// removeScratch ignores a failure. The next node agent, or the Session's deletion, tries again.
func removeScratch(dir string) { _ = disk.RemoveAll(dir) }
