package engine

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// LongOutputName matches the random names of the files in $TMPDIR in which the engines keep an output that is too long for the model.
var LongOutputName = regexp.MustCompile(`pi-bash-[0-9a-f]{16}\.log|piloop-output-[A-Z2-7]{8}`)

// maxLongOutputBytes is how much of those files outlasts a Turn, so that the next one can still read the latest.
const maxLongOutputBytes = 2 << 20

// TrimLongOutputs keeps the newest of those files that fit. Each can be far larger than the workspace. It is for the end of a Turn.
func (t Turn) TrimLongOutputs() {
	temp := confine.Lookup(t.Sandbox.Env, "TMPDIR")
	outputs := longOutputsIn(temp)
	slices.SortFunc(outputs, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	room := int64(maxLongOutputBytes)
	for _, output := range outputs {
		if output.Size() <= room {
			room -= output.Size()
			continue
		}
		_ = os.Remove(filepath.Join(temp, output.Name())) // What is left goes with the next Turn's, or with the Session.
	}
}

// longOutputsIn passes over what it cannot read.
func longOutputsIn(dir string) (outputs []fs.FileInfo) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if LongOutputName.FindString(file.Name()) != file.Name() {
			continue
		}
		if info, err := file.Info(); err == nil {
			outputs = append(outputs, info)
		}
	}
	return outputs
}
