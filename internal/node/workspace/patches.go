package workspace

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// patchDir is where a parent's work directory gets the changes of its children. No snapshot includes it.
const patchDir = ".piloop"

// Patch has the changes to one repository, or to the files beside the repositories. It must be applied from within the
// repository, whose attributes it depends on.
type Patch struct {
	// Path is relative to the work directory.
	Path, Repository string
	Files            int
}

// Command applies the patch, from the work directory.
func (p Patch) Command() string {
	if p.Repository == "" {
		return "git apply " + p.Path
	}
	return "git -C " + p.Repository + " apply ../" + p.Path
}

// ExportPatches writes all that has changed since ProvisionCopy to the parent's work directory, as patches with this
// name. It warns of changes that no patch can hold. Beside an error it returns the patches that it has written.
func (w *Workspace) ExportPatches(ctx context.Context, parent *Workspace, name string) ([]Patch, error) {
	layout, err := w.store.requireLayout(w.session)
	if err != nil {
		return nil, err
	}
	if err := parent.RestoreAccess(); err != nil {
		return nil, err
	}
	var patches []Patch
	for i, t := range w.trackers(layout) {
		patch, err := t.exportPatch(ctx, parent, name)
		if err != nil {
			return patches, err
		}
		if patch.Files > 0 {
			patches = append(patches, patch)
		}
		if i < len(layout.Repositories) {
			t.warnOfSubmodules(ctx, layout.Repositories[i])
			t.warnOfUnmergedRefs(ctx, parent.tracker(t.name))
		}
	}
	return patches, nil
}

// exportPatch writes nothing, and returns the zero Patch, if no file has changed.
func (t tracker) exportPatch(ctx context.Context, parent *Workspace, name string) (Patch, error) {
	made, err := t.changeIn(ctx, Span{})
	if err != nil {
		return Patch{}, err
	}
	t.warnOfOmissions(made.LeftOut)
	changed, err := t.changedFiles(ctx, made)
	if err != nil || len(changed) == 0 {
		return Patch{}, err
	}
	if t.name != "" {
		name += "." + t.name
	}
	patch := Patch{Path: path.Join(patchDir, name+".patch"), Repository: t.name, Files: len(changed)}
	if err := t.savePatch(ctx, made, parent.Dir(), filepath.FromSlash(patch.Path)); err != nil {
		return Patch{}, err
	}
	t.warnOfLinks(changed)
	return patch, nil
}

func (t tracker) savePatch(ctx context.Context, made change, dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(patchDir, 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	writeErr := t.writeDiff(ctx, made, DiffOptions{}, file)
	closeErr := file.Close()
	if writeErr != nil || closeErr != nil {
		removeErr := root.Remove(name) // Half a patch might still apply.
		return errors.Join(writeErr, closeErr, removeErr)
	}
	return nil
}

func (t tracker) warnOfLinks(changed []string) {
	root, err := os.OpenRoot(t.w.Dir())
	if err != nil {
		return
	}
	defer root.Close()
	for _, name := range changed {
		if target, err := root.Readlink(filepath.Join(t.name, name)); err == nil && confine.Within(filepath.Clean(target), t.w.Dir()) {
			t.w.warn("the link %s points into the copy; make it anew", path.Join(t.name, name))
		}
	}
}

// warnOfUnmergedRefs names the child's branches and stashes whose work is not in its files.
func (t tracker) warnOfUnmergedRefs(ctx context.Context, parent tracker) {
	unmerged := t.agentRefs(ctx, "--no-merged=HEAD")
	if len(unmerged) == 0 {
		return
	}
	for _, ref := range without(unmerged, parent.agentRefs(ctx)) {
		_, name, _ := strings.Cut(ref, ":")
		t.w.warn("the commits on %s in %s are not in its files, and are only in the copy", name, t.name)
	}
}

// agentRefs lists refs as commit:name. It lists none if the agent has removed its git directory.
func (t tracker) agentRefs(ctx context.Context, filter ...string) []string {
	text, _ := t.agentGit().Text(ctx, append([]string{"for-each-ref", "--format=%(objectname):%(refname)"}, filter...)...)
	return strings.Fields(text)
}
