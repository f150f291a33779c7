package workspace

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/piloop/piloop/internal/storage/disk"
)

const (
	// pipeSearchDelay is longer than most operations take, so they do without the search.
	pipeSearchDelay = 300 * time.Millisecond
	pipeInterval    = 5 * time.Millisecond
)

// unblockPipes runs until the context ends. git opens each .gitignore and the like as a file, and would wait for ever if one is a
// named pipe. Opening the pipe's other end lets git go on, as with an empty file.
func (w *Workspace) unblockPipes(ctx context.Context) {
	if !sleep(ctx, pipeSearchDelay) {
		return
	}
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return
	}
	defer root.Close()
	pipes := pipesThatGitReads(ctx, root)
	for len(pipes) > 0 && sleep(ctx, pipeInterval) {
		for _, pipe := range pipes {
			if end, err := root.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0); err == nil { // It fails unless a reader waits.
				_ = end.Close()
			}
		}
	}
}

func pipesThatGitReads(ctx context.Context, root *os.Root) (pipes []string) {
	isGits := func(name string) bool {
		return slices.Contains([]string{".git", ".gitignore", ".gitattributes", ".gitmodules"}, name)
	}
	_ = disk.Walker{Visit: func(entry disk.File) error { // Only the context can end it.
		if entry.Mode()&fs.ModeNamedPipe != 0 && slices.ContainsFunc(strings.Split(entry.Path, "/"), isGits) {
			_ = entry.Dir.Chmod(entry.Name(), entry.Mode().Perm()|0o200) // If it fails, the operation's timeout ends git.
			pipes = append(pipes, entry.Path)
		}
		return nil
	}}.Walk(ctx, root)
	return pipes
}

// sleep reports whether the time has passed before the context ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}
