package workspace

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
)

// largeObjectBytes is the size from which a file is dropped from a change that does not fit, before all of the change is.
const largeObjectBytes = 256 << 10

// changeSize is the bytes in the objects of one change, before compression.
type changeSize struct {
	all, small int64
	// large has the ids of the files that small leaves out.
	large []string
}

// dropChangesBeyond keeps the changes within a sum of bytes. It gives the room first to their small files, and then to their large
// ones, each time beginning with the smallest change.
func (p *packer) dropChangesBeyond(ctx context.Context, allowance int64) error {
	sizes, err := p.sizesOfChanges(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(p.changes, func(a, b packedChange) int { return cmp.Compare(sizes[a.turnUID].small, sizes[b.turnUID].small) })
	for i := range p.changes {
		allowance -= sizes[p.changes[i].turnUID].small
		p.changes[i].Dropped = allowance < 0
	}

	slices.SortFunc(p.changes, func(a, b packedChange) int { return cmp.Compare(sizes[a.turnUID].all, sizes[b.turnUID].all) })
	shrunk := false
	for _, made := range p.changes {
		size := sizes[made.turnUID]
		allowance -= size.all - size.small
		if !made.Dropped && (allowance >= 0 || len(size.large) == 0) {
			continue
		}
		made.DroppedObjects = append(made.DroppedObjects, size.large...)
		if err := writeJSON(p.changePath(made.turnUID), made.change); err != nil {
			return err
		}
		shrunk = true
	}
	if !shrunk {
		return nil
	}
	p.changes = nil
	if err := p.listChanges(ctx); err != nil {
		return err
	}
	return p.pack(ctx)
}

// sizesOfChanges returns the size of each change, by the UID of its Turn.
func (p *packer) sizesOfChanges(ctx context.Context) (map[string]changeSize, error) {
	var input strings.Builder
	for _, made := range p.changes {
		for id := range made.objects {
			input.WriteString(id + " " + made.turnUID + "\n")
		}
	}
	listed, err := p.git().WithInput(input.String()).
		Text(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)")
	sizes := map[string]changeSize{}
	for fields := range slices.Chunk(strings.Fields(listed), 4) {
		if len(fields) < 4 {
			break
		}
		id, kind, turnUID := fields[0], fields[1], fields[3]
		bytes, _ := strconv.ParseInt(fields[2], 10, 64) // git prints a number.
		size := sizes[turnUID]
		size.all += bytes
		if kind == "blob" && bytes >= largeObjectBytes {
			size.large = append(size.large, id)
		} else {
			size.small += bytes
		}
		sizes[turnUID] = size
	}
	return sizes, err
}

// excludeDropped warns of the files that have been dropped from a change, and returns the pathspecs that leave them out.
func (t tracker) excludeDropped(ctx context.Context, made change) (pathspecs []string, err error) {
	if len(made.DroppedObjects) == 0 {
		return nil, nil
	}
	listed, err := t.git().List(ctx, "diff-tree", "-r", "-z", "--raw", "--no-abbrev", made.From, made.To)
	for entry := range slices.Chunk(listed, 2) {
		ids, name := entry[0], entry[len(entry)-1]
		if slices.ContainsFunc(made.DroppedObjects, func(id string) bool { return strings.Contains(ids, id) }) {
			t.warnOfOmissions([]omission{{Path: name, Cause: causeDropped}})
			pathspecs = append(pathspecs, ":(exclude,literal)"+name)
		}
	}
	return pathspecs, err
}
