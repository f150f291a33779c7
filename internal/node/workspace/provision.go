package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/internal/text/redact"
)

const (
	setupTimeout   = time.Hour
	maxSetupOutput = 3 << 10
)

// Contents is what a new work directory gets.
type Contents struct {
	Repositories []Repository
	Files        []File
	Setup        string
}

// Repository is cloned from its remote, or made from an upload.
type Repository struct {
	Name string
	Remote
	Ref    string
	Depth  int
	Upload bool
}

// File is written below the work directory.
type File struct {
	Path, Content string
	Executable    bool
}

// Empty reports whether provisioning would only make the directory.
func (c Contents) Empty() bool { return len(c.Repositories) == 0 && len(c.Files) == 0 && c.Setup == "" }

// Provision fills the work directory. After a failure or a crash it goes on from the last whole clone.
func (w *Workspace) Provision(ctx context.Context, contents Contents, progress func(string)) error {
	if err := os.MkdirAll(w.Dir(), 0o700); err != nil {
		return err
	}
	layout := &Layout{}
	for _, repository := range contents.Repositories {
		report := func(step string) { progress(fmt.Sprintf("Repository %q: %s", repository.Name, step)) }
		checkout, err := w.checkOut(ctx, repository, report)
		if err != nil {
			return fmt.Errorf("repository %q: %w", repository.Name, err)
		}
		layout.Repositories = append(layout.Repositories, checkout)
	}
	if err := w.writeFiles(contents.Files); err != nil {
		return fmt.Errorf("spec.workspace.files: %w", err)
	}
	if contents.Setup != "" {
		progress("The set-up command is running")
		if err := w.setUp(ctx, layout, contents.Setup); err != nil {
			return err
		}
	}
	if len(contents.Files) > 0 || contents.Setup != "" {
		if err := w.resetBase(ctx, w.trackers(layout)); err != nil {
			return err
		}
	}
	if err := writeJSON(w.layoutPath(), layout); err != nil {
		return err
	}
	return disk.RemoveAll(w.private("uploads"))
}

func (w *Workspace) writeFiles(files []File) error {
	root, err := os.OpenRoot(w.Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range files {
		mode := os.FileMode(0o644)
		if file.Executable {
			mode = 0o755
		}
		if err := root.MkdirAll(filepath.Dir(file.Path), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(file.Path, []byte(file.Content), mode); err != nil {
			return err
		}
		if err := root.Chmod(file.Path, mode); err != nil { // The file may have existed, with another mode.
			return err
		}
	}
	return nil
}

func (w *Workspace) setUp(ctx context.Context, layout *Layout, script string) error {
	if _, err := w.store.Sweep(w.session); err != nil { // An earlier node agent may have left its attempt running.
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, setupTimeout, errors.New("it ran for over an hour"))
	defer cancel()
	output := redact.NewTail(maxSetupOutput, w.Secrets...)
	if err := w.RunScript(ctx, layout, script, stopTimeout, output); err != nil {
		return fmt.Errorf("spec.workspace.setup: %w:\n%s", err, output)
	}
	return nil
}
