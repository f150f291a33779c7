package workspace

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// cloned is the note that a repository is complete, and of what it was made from.
type cloned struct {
	Source   string   `json:"source"`
	Checkout Checkout `json:"checkout"`
}

func (w *Workspace) checkOut(ctx context.Context, repository Repository, progress func(string)) (Checkout, error) {
	tracker, source := w.tracker(repository.Name), fmt.Sprintln(repository.URL, repository.Ref, repository.Depth, repository.Upload)
	var done cloned
	if found, err := readJSON(tracker.path("cloned.json"), &done); err != nil || found && done.Source == source {
		return done.Checkout, err
	}
	if err := renew(tracker.tree); err != nil {
		return Checkout{}, err
	}

	// No agent has been here yet, so the repository's configuration is git's own.
	inside := git{w: w, dir: tracker.tree, paths: confine.Paths{Write: []string{tracker.tree}}}
	checkout := Checkout{Name: repository.Name, URL: repository.URL, SecretName: repository.SecretName}
	var err error
	if repository.Upload {
		progress("unpacking the upload")
		checkout.Commit, err = w.unpack(ctx, inside, repository, func() error { return tracker.adopt(ctx) })
	} else if checkout.Commit, err = clone(ctx, inside, repository, progress); err == nil {
		err = tracker.adopt(ctx)
	}
	if err != nil {
		return Checkout{}, err
	}
	checkout.Missing = missingFrom(tracker.tree)
	return checkout, writeJSON(tracker.path("cloned.json"), cloned{source, checkout})
}

var abbreviatedID = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

func clone(ctx context.Context, inside git, repository Repository, progress func(string)) (commit string, err error) {
	progress("connecting")
	fetcher, forget, err := inside.reach(repository.Remote)
	defer forget()
	if err != nil {
		return "", err
	}
	fetcher.diagnostics = progressWriter(progress)
	options := []string{"--progress"}
	if repository.Depth > 0 {
		options = append(options, "--depth", strconv.Itoa(repository.Depth))
	}
	// --no-local keeps a clone of a host path from sharing files with it.
	cloneWith := func(more ...string) error {
		return fetcher.run(ctx, slices.Concat([]string{"clone", "--no-local"}, options, more, []string{"--", repository.URL, "."})...)
	}

	ref := strings.TrimPrefix(strings.TrimPrefix(repository.Ref, "refs/heads/"), "refs/tags/")
	switch {
	case ref == "":
		err = cloneWith("--single-branch")
	case objectID.MatchString(ref) || strings.HasPrefix(ref, "refs/"):
		err = inOrder(
			func() error { return inside.run(ctx, "init", "--quiet") },
			func() error { return inside.run(ctx, "remote", "add", "--", "origin", repository.URL) },
			func() error {
				return fetcher.run(ctx, slices.Concat([]string{"fetch"}, options, []string{"--", "origin", ref})...)
			},
			func() error { return inside.run(ctx, "checkout", "--detach", "FETCH_HEAD") })
	default:
		err = cloneWith("--single-branch", "--branch="+ref)
		if err != nil && abbreviatedID.MatchString(ref) {
			err = fmt.Errorf("%w\nIf ref is a commit, give all 40 digits of its id", err)
		}
	}
	if err != nil {
		return "", repository.advise(err)
	}
	commit, _ = inside.object(ctx, "rev-parse", "--verify", "HEAD") // A new repository has none.
	return commit, ctx.Err()
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// progressWriter passes on git's percentages, and nothing that a server has worded.
type progressWriter func(string)

var percentage = regexp.MustCompile(`(Counting objects|Compressing objects|Receiving objects|Unpacking objects|Resolving deltas|Updating files): +(\d+%)`)

func (report progressWriter) Write(p []byte) (int, error) {
	if all := percentage.FindAllSubmatch(p, -1); all != nil {
		last := all[len(all)-1]
		report(strings.ToLower(string(last[1])) + ", " + string(last[2]))
	}
	return len(p), nil
}

const submodules = "submodules"

// missingFrom names what a checkout lacks. Neither is fetched, since each would take the credential
// to wherever the repository's own files point.
func missingFrom(tree string) (missing []string) {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return nil
	}
	defer root.Close()
	if _, err := root.Lstat(".gitmodules"); err == nil {
		missing = append(missing, submodules)
	}
	if attributes, _ := readRegular(root, ".gitattributes"); strings.Contains(string(attributes), "filter=lfs") {
		missing = append(missing, "Git LFS content")
	}
	return missing
}
