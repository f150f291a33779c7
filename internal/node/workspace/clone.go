package workspace

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
)

// cloneRecord says that a repository is complete, and what it was made from.
type cloneRecord struct {
	Source   string   `json:"source"`
	Checkout Checkout `json:"checkout"`
}

// checkOut clones or unpacks a repository, unless an earlier attempt has completed it from the same source.
func (w *Workspace) checkOut(ctx context.Context, repository Repository, progress func(string)) (Checkout, error) {
	t := w.tracker(repository.Name)
	source := fmt.Sprintln(repository.URL, repository.Ref, repository.Depth, repository.Upload)
	var record cloneRecord
	if err := readJSON(t.path("cloned.json"), &record); err != nil {
		return Checkout{}, err
	}
	if record.Source == source {
		return record.Checkout, nil
	}
	if err := disk.ResetDir(t.dir); err != nil {
		return Checkout{}, err
	}

	var commit string
	var err error
	if repository.Upload {
		progress("unpacking the upload")
		commit, err = t.unpack(ctx, repository)
	} else {
		progress("connecting")
		commit, err = t.clone(ctx, repository, progress)
	}
	if err != nil {
		return Checkout{}, err
	}
	checkout := Checkout{
		Name: repository.Name, URL: repository.URL, SecretName: repository.SecretName, Commit: commit, Missing: missingFrom(t.dir),
	}
	return checkout, writeJSON(t.path("cloned.json"), cloneRecord{Source: source, Checkout: checkout})
}

// provisioningGit can write the repository. It is only for a repository that no agent has touched yet, whose
// configuration is therefore git's own.
func (t tracker) provisioningGit() git.Runner {
	return t.w.git(t.dir, confine.Paths{Write: []string{t.dir}})
}

// clone returns the commit that it has checked out, or "" for a repository without commits.
func (t tracker) clone(ctx context.Context, repository Repository, progress func(string)) (string, error) {
	scratch, err := t.w.scratchDir()
	if err != nil {
		return "", err
	}
	defer removeScratch(scratch)
	local := t.provisioningGit()
	connected, err := t.w.withRemote(local, repository.Remote, scratch)
	if err != nil {
		return "", err
	}
	connected.Stderr = progressWriter(progress)
	if err := fetchRef(ctx, local, connected, repository); err != nil {
		return "", withRemedy(err)
	}
	commit, _ := local.Object(ctx, "rev-parse", "--verify", "HEAD")
	return commit, t.initFromCheckout(ctx)
}

var abbreviatedID = regexp.MustCompile(`^[0-9a-f]{7,39}$`)

// fetchRef checks out the repository's ref. Only the commands that use the network get the credential.
func fetchRef(ctx context.Context, local, connected git.Runner, repository Repository) error {
	options := []string{"--progress"}
	if repository.Depth > 0 {
		options = append(options, "--depth", strconv.Itoa(repository.Depth))
	}
	ref := strings.TrimPrefix(strings.TrimPrefix(repository.Ref, "refs/heads/"), "refs/tags/")
	if git.IsObjectID(ref) || strings.HasPrefix(ref, "refs/") { // git clone takes only a branch or a tag.
		id, err := idOf(ctx, connected, repository.URL, ref)
		if err != nil {
			return err
		}
		if err := runAll(ctx, local, []string{"init", "--quiet", git.FormatOption(id)}, addOrigin(repository.URL)); err != nil {
			return err
		}
		if err := connected.Run(ctx, slices.Concat([]string{"fetch"}, options, []string{"--", "origin", ref})...); err != nil {
			return err
		}
		return local.Run(ctx, "checkout", "--detach", "FETCH_HEAD")
	}

	if ref != "" {
		options = append(options, "--branch="+ref)
	}
	// --no-local keeps a clone of a host path from sharing files with it.
	clone := slices.Concat([]string{"clone", "--no-local", "--single-branch"}, options, []string{"--", repository.URL, "."})
	err := connected.Run(ctx, clone...)
	if err != nil && abbreviatedID.MatchString(ref) {
		return fmt.Errorf("%w\nIf ref is a commit, give all 40 digits of its id, or 64 with SHA-256", err)
	}
	return err
}

// idOf returns the id that a ref has on the remote, or "" if it has none.
func idOf(ctx context.Context, connected git.Runner, url, ref string) (string, error) {
	if git.IsObjectID(ref) {
		return ref, nil
	}
	listed, err := connected.Text(ctx, "ls-remote", "--", url, ref)
	id, _, _ := strings.Cut(listed, "\t")
	return id, err
}

func addOrigin(url string) []string { return []string{"remote", "add", "--", "origin", url} }

// runAll stops at the first command that fails.
func runAll(ctx context.Context, runner git.Runner, commands ...[]string) error {
	for _, args := range commands {
		if err := runner.Run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}

// progressWriter passes on git's percentages, and no text that a server has chosen.
type progressWriter func(string)

var percentage = regexp.MustCompile(
	`(Counting objects|Compressing objects|Receiving objects|Unpacking objects|Resolving deltas|Updating files): +(\d+%)`)

func (report progressWriter) Write(p []byte) (int, error) {
	if all := percentage.FindAllSubmatch(p, -1); all != nil {
		last := all[len(all)-1]
		report(strings.ToLower(string(last[1])) + ", " + string(last[2]))
	}
	return len(p), nil
}

// The values of Checkout.Missing.
const (
	missingSubmodules = "submodules"
	missingLFS        = "Git LFS content"
)

// missingFrom names what a checkout lacks. Submodules and LFS content are not fetched, because that would send the
// credential to wherever the repository's own files point.
func missingFrom(dir string) []string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	var missing []string
	if _, err := root.Lstat(".gitmodules"); err == nil {
		missing = append(missing, missingSubmodules)
	}
	if attributes, _ := readUntrusted(root, ".gitattributes"); strings.Contains(string(attributes), "filter=lfs") {
		missing = append(missing, missingLFS)
	}
	return missing
}
