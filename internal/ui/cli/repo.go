package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/checkout"
)

var (
	remoteURL    = regexp.MustCompile(`^((https?|ssh)://|[\w][-\w.@]+:([^:/\\]|/[^/]))`)
	notInDirName = regexp.MustCompile(`^[-.]+|[^-\w.]+`)
)

// repoFlags are what a user said of the repository.
type repoFlags struct{ location, secret string }

// resolve returns the repository, and the checkout to upload if it is not to be cloned.
func (f repoFlags) resolve(ctx context.Context) (v1alpha1.Repository, *checkout.Checkout, error) {
	repository := v1alpha1.Repository{SecretName: v1alpha1.ObjectName(f.secret)}
	named := func(base string) string {
		return cmp.Or(notInDirName.ReplaceAllString(base[:min(len(base), 100)], "_"), "repository")
	}
	if _, err := os.Stat(f.location); err != nil && remoteURL.MatchString(f.location) {
		repository.URL = f.location
		repository.Name = named(strings.TrimSuffix(path.Base(strings.ReplaceAll(f.location, ":", "/")), ".git"))
		return repository, nil, nil
	}
	snapshot, err := checkout.Open(ctx, f.location)
	if err != nil {
		return repository, nil, err
	}
	repository.Name, repository.Upload = named(filepath.Base(snapshot.Top)), true
	if remoteURL.MatchString(snapshot.Origin) {
		repository.URL = withoutCredential(snapshot.Origin)
	}
	return repository, snapshot, nil
}

// withoutCredential drops what people keep in a remote's URL, since the agent will see that.
func withoutCredential(remote string) string {
	address, err := url.Parse(remote)
	switch {
	case !strings.Contains(remote, "://"):
		return remote
	case err != nil:
		return ""
	case address.Scheme == "ssh" && address.User != nil:
		address.User = url.User(address.User.Username())
	default:
		address.User, address.RawQuery = nil, ""
	}
	return address.String()
}

// upload removes the new Session again if it fails, since that could never become ready.
func (c *connection) upload(command *cobra.Command, session *v1alpha1.Session, snapshot *checkout.Checkout) error {
	ctx, name := command.Context(), session.Spec.Workspace.Repositories[0].Name
	note(command, "Working on a copy of %s with its uncommitted changes. Left out: %s.", snapshot.Top,
		strings.Join(append(snapshot.LeftOut, "other branches, tags, hooks and git's settings"), "; "))
	body, pack := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := snapshot.Pack(ctx, pack)
		_ = pack.CloseWithError(err)
		packed <- err
	}()
	err := c.Request("PUT", client.ObjectKeyFromObject(session), "upload").Param("repository", name).Body(body).Do(ctx).Error()
	_ = body.Close()
	if err = cmp.Or(err, <-packed); err != nil {
		return errors.Join(err, c.Delete(context.WithoutCancel(ctx), session))
	}
	return nil
}
