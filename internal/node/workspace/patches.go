package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// patchDir is where a work directory gets the changes that were made in its copies. No snapshot has it.
const patchDir = ".piloop"

// Patch has the changes to one repository, or to what lies beside them. It applies only from within
// that, where its attributes hold.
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

// ExportPatches writes all that has changed in a Branch to the source's work directory, and warns of what
// no patch can hold.
func (w *Workspace) ExportPatches(ctx context.Context, source *Workspace, name string) (patches []Patch, err error) {
	layout, err := w.store.Layout(w.session)
	if layout == nil {
		return nil, cmp.Or(err, errNotReady)
	}
	for i, t := range w.allTrackers(layout) {
		var names []string
		made, err := t.changeIn(ctx, Span{})
		if err == nil && made.From != made.To {
			names, err = t.git().changed(ctx, made.From, made.To)
		}
		patch := Patch{Path: path.Join(patchDir, strings.TrimSuffix(name+"."+t.name, ".")+".patch"), Repository: t.name, Files: len(names)}
		if err == nil && patch.Files > 0 {
			err = t.handOver(ctx, made, source, patch.Path)
		}
		if err != nil {
			return patches, err
		}
		if patch.Files > 0 {
			patches = append(patches, patch)
		}
		if t.warnOfLinks(names); i < len(layout.Repositories) {
			t.warnOfSubmodules(ctx, layout.Repositories[i])
			t.warnOfOtherCommits(ctx, source.tracker(t.name))
		}
	}
	return patches, nil
}

func (t tracker) handOver(ctx context.Context, made change, to *Workspace, patch string) error {
	root, err := os.OpenRoot(to.Dir())
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(patchDir, 0o755); err != nil {
		return err
	}
	file, err := root.OpenFile(filepath.FromSlash(patch), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	if err = errors.Join(t.writePatch(ctx, made, file), file.Close()); err != nil { // Half a patch might apply.
		return errors.Join(err, root.Remove(filepath.FromSlash(patch)))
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

// warnOfOtherCommits names the branches and stashes with work that is not in the files.
func (t tracker) warnOfOtherCommits(ctx context.Context, source tracker) {
	refs := func(t tracker, filter ...string) []string {
		agents := git{w: t.w, dir: t.w.Dir(), env: []string{"GIT_DIR=" + filepath.Join(t.tree, ".git")}, paths: confine.Paths{Read: []string{t.w.Dir()}}}
		text, _ := agents.text(ctx, append([]string{"for-each-ref", "--format=%(objectname):%(refname)"}, filter...)...) // The agent may have removed it.
		return strings.Fields(text)
	}
	apart := refs(t, "--no-merged=HEAD")
	if len(apart) == 0 {
		return
	}
	for _, ref := range without(apart, refs(source)) {
		_, name, _ := strings.Cut(ref, ":")
		t.w.warn("the commits on %s in %s are not in its files, and are only in the copy", name, t.name)
	}
}
