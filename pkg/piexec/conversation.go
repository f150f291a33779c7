package piexec

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/pkg/events"
)

// The checksum guards against accidents, and is fast enough to cover the whole file before each launch.
var checksumTable = crc32.MakeTable(crc32.Castagnoli)

const (
	maxHeaderBytes = 64 << 10
	// maxEntryBytes leaves room for what an entry adds to the longest message.
	maxEntryBytes = 2 * MaxLineBytes
)

// damage says how a conversation file differs from its record.
type damage string

func (d damage) Error() string { return string(d) }

func damagef(format string, args ...any) error { return damage(fmt.Sprintf(format, args...)) }

func isDamage(err error) bool {
	_, ok := errors.AsType[damage](err)
	return ok
}

func hasContent(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Size() != 0
}

// holdsOnlyHeader recognises a conversation whose creator died before it could record it.
func holdsOnlyHeader(path, id string) bool {
	file, err := openConversation(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxHeaderBytes))
	var found header
	return json.Unmarshal(content, &found) == nil && found.ID == id
}

// writeDurably replaces a file in one step. Unlike atomicwriter, it publishes nothing if reading the content fails,
// and its draft has a fixed name that Delete can remove after a crash.
func writeDurably(path string, content io.Reader) error {
	draft, err := os.OpenFile(path+draftSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if _, err := io.Copy(draft, content); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	if err := draft.Close(); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// openConversation opens a regular file, and nothing that the agent may have put in its place.
func openConversation(path string, flag int) (*os.File, error) {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, damage("it is missing")
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, damage("it is not a regular file")
	}
	if err := disk.GrantOwner(path, 0o600); err != nil { // The agent's commands can change its mode.
		return nil, err
	}
	return os.OpenFile(path, flag, 0)
}

// verifyFile opens the recorded file and verifies it. It opens the file for writing, as Pi will have to.
func verifyFile(recorded *events.Conversation) (events.Checkpoint, error) {
	file, err := openConversation(recorded.Path, os.O_RDWR)
	if err != nil {
		return events.Checkpoint{}, err
	}
	defer file.Close()
	return verify(file, recorded)
}

// verifyAndSync is verifyFile for a checkpoint that will be stored. Pi never syncs the file, and the record must not
// run ahead of the disk.
func verifyAndSync(recorded *events.Conversation, mustBeWhole bool) (events.Checkpoint, error) {
	file, err := openConversation(recorded.Path, os.O_RDWR)
	if err != nil {
		return events.Checkpoint{}, err
	}
	defer file.Close()
	reached, err := verify(file, recorded)
	if err != nil {
		return events.Checkpoint{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return events.Checkpoint{}, err
	}
	if mustBeWhole && info.Size() != reached.Size {
		return events.Checkpoint{}, damagef("its last entry, at byte %d, cannot be read", reached.Size)
	}
	return reached, file.Sync()
}

// verify checks that the file is the recorded one, with nothing added but an unbroken chain of entries, and returns how
// far it reaches now. Pi checks none of this: it would silently start afresh, or drop entries.
func verify(file *os.File, recorded *events.Conversation) (events.Checkpoint, error) {
	var found header
	first, _ := bufio.NewReader(io.NewSectionReader(file, 0, maxHeaderBytes)).ReadBytes('\n')
	err := json.Unmarshal(first, &found)
	switch {
	case len(first) == 0:
		return events.Checkpoint{}, damage("it is empty")
	case err != nil || found.Type != "session":
		return events.Checkpoint{}, damage("its first line is not a header")
	case found.ID != recorded.HeaderID:
		return events.Checkpoint{}, damagef("it was replaced: its id is %.64q, not %q", found.ID, recorded.HeaderID)
	case found.Version != recorded.Schema:
		return events.Checkpoint{}, damagef("its schema is %d, not %d", found.Version, recorded.Schema)
	}
	if err := verifyRange(file, events.Checkpoint{}, recorded.Checkpoint); err != nil {
		return events.Checkpoint{}, err
	}
	return followChain(file, recorded.Checkpoint)
}

// verifyRange reads the file from one checkpoint to the next, and compares the checksum.
func verifyRange(file io.Reader, from, to events.Checkpoint) error {
	sum := checksum(from.Checksum)
	read, err := io.CopyN(&sum, file, to.Size-from.Size)
	switch {
	case errors.Is(err, io.EOF):
		return damagef("it is shorter than last recorded: %d bytes of %d", from.Size+read, to.Size)
	case err == nil && uint32(sum) != to.Checksum:
		return damage("its history has been changed since it was recorded")
	}
	return err
}

type checksum uint32

func (c *checksum) Write(p []byte) (int, error) {
	*c = checksum(crc32.Update(uint32(*c), checksumTable, p))
	return len(p), nil
}

// followChain reads the entries after a checkpoint, and returns the checkpoint at the last whole
// entry. A torn line is harmless if the chain goes on without it.
func followChain(file io.Reader, start events.Checkpoint) (events.Checkpoint, error) {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxEntryBytes)
	lines.Split(scanWholeLines)
	intact := start
	at := start
	for lines.Scan() {
		line := lines.Bytes()
		offset := at.Size
		at.Size += int64(len(line))
		at.Checksum = crc32.Update(at.Checksum, checksumTable, line)
		if !json.Valid(line) {
			continue
		}
		var entry struct {
			ID     string `json:"id"`
			Parent string `json:"parentId"`
		}
		if json.Unmarshal(line, &entry) != nil || entry.ID == "" || entry.Parent != at.Leaf {
			return intact, damagef("its chain is broken: the entry at byte %d does not follow the one before", offset)
		}
		at.Leaf = entry.ID
		if bytes.HasSuffix(line, []byte{'\n'}) {
			intact = at
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return intact, damagef("it has an entry of over %d MiB", maxEntryBytes>>20)
	}
	return intact, lines.Err()
}

// scanWholeLines splits after each line feed, and drops no byte.
func scanWholeLines(data []byte, atEOF bool) (int, []byte, error) {
	if end := bytes.IndexByte(data, '\n') + 1; end > 0 {
		return end, data[:end], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
