package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/git"
)

// ownPackPrefix tells the packs that pack writes from those that came with the repository.
const ownPackPrefix = "snapshots"

// packer knows which objects a tracker still needs.
type packer struct {
	tracker
	// required are the objects of the history, the base, the last snapshot and the index.
	required objects
	changes  []packedChange
}

// objects map each id to a path, by which git finds the versions of one file.
type objects map[string]string

// packedChange is a Turn's change, with the objects that only the diffs of Turns need.
type packedChange struct {
	change
	turnUID string
	objects objects
}

func (w *Workspace) packers(ctx context.Context) (all []*packer, err error) {
	layout, err := w.store.requireLayout(w.session)
	if err != nil {
		return nil, err
	}
	for _, t := range w.trackers(layout) {
		if !t.initialised() {
			continue
		}
		p := &packer{tracker: t}
		if err := p.listRequired(ctx, layout.commitOf(t.name)); err != nil {
			return nil, err
		}
		if err := p.listChanges(ctx); err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

func (p *packer) listRequired(ctx context.Context, commit string) error {
	m, err := p.readMarks()
	if err != nil {
		return err
	}
	p.removeIndexLock()
	index, err := p.git().Object(ctx, "write-tree")
	if err != nil {
		return err
	}
	listed, err := p.git().Text(ctx, "rev-list", "--objects", index, m.Last, m.Base, cmp.Or(commit, m.Base))
	p.required = objects{}
	for line := range strings.Lines(listed) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		p.required[id] = name
	}
	return err
}

// listChanges finds what each Turn's diff reads: the trees and the files that differ, and not the rest of its snapshots.
func (p *packer) listChanges(ctx context.Context) error {
	files, _ := os.ReadDir(p.path(changesDir)) // No Turn may have changed anything yet.
	var pairs strings.Builder
	for _, file := range files {
		turnUID, isRecord := strings.CutSuffix(file.Name(), ".json")
		if !isRecord {
			continue
		}
		made := packedChange{turnUID: turnUID, objects: objects{}}
		if err := readJSON(p.changePath(turnUID), &made.change); err != nil {
			return err
		}
		if made.From != made.To && !made.Dropped {
			p.changes = append(p.changes, made)
			pairs.WriteString(made.From + " " + made.To + "\n")
		}
	}

	// git repeats each pair on a line, and then lists its differences as ":mode mode id id status<tab>path".
	listed, err := p.git().WithInput(pairs.String()).Text(ctx, "diff-tree", "--stdin", "-r", "-t", "--raw", "--no-abbrev")
	current := -1
	for line := range strings.Lines(listed) {
		entry, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		fields := strings.Fields(strings.TrimPrefix(entry, ":"))
		if len(fields) == 2 {
			current++
			fields = []string{git.TreeMode, git.TreeMode, fields[0], fields[1]}
		}
		for side := range 2 {
			mode, id := fields[side], fields[2+side]
			_, isRequired := p.required[id]
			isStored := mode != git.AbsentMode && mode != git.SubmoduleMode && !slices.Contains(p.changes[current].DroppedObjects, id)
			if isStored && !isRequired {
				p.changes[current].objects[id] = name
			}
		}
	}
	return err
}

// pack puts all that is needed in one pack, and removes every other object that did not come in a pack with the repository.
func (p *packer) pack(ctx context.Context) error {
	packDir := p.path("git", "objects", "pack")
	before, _ := os.ReadDir(packDir) // git creates the directory if need be.
	args := []string{"pack-objects", "--quiet", "--delta-base-offset", "--threads=1", "--window-memory=256m"}
	for _, file := range before {
		if strings.HasPrefix(file.Name(), "pack-") && strings.HasSuffix(file.Name(), ".pack") {
			args = append(args, "--keep-pack="+file.Name())
		}
	}
	var input strings.Builder
	p.required.writeTo(&input)
	for _, made := range p.changes {
		made.objects.writeTo(&input)
	}
	id, err := p.git().WithInput(input.String()).Object(ctx, append(args, filepath.Join(packDir, ownPackPrefix))...)
	if err != nil {
		return err
	}

	for _, file := range before {
		if strings.HasPrefix(file.Name(), "pack-") || strings.Contains(file.Name(), id) {
			continue
		}
		if err := os.Remove(filepath.Join(packDir, file.Name())); err != nil {
			return err
		}
	}
	return p.removeLooseObjects()
}

func (o objects) writeTo(list *strings.Builder) {
	for id, name := range o {
		list.WriteString(id + " " + name + "\n")
	}
}

func (p *packer) removeLooseObjects() error {
	dirs, err := os.ReadDir(p.path("git", "objects"))
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if len(dir.Name()) != 2 { // Loose objects are under the first two digits of their ids.
			continue
		}
		if err := os.RemoveAll(p.path("git", "objects", dir.Name())); err != nil {
			return err
		}
	}
	return nil
}
