package cli

import (
	"context"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/checkout"
	"github.com/piloop/piloop/internal/client/local"
)

// repoFlags are --repo and --repo-secret.
type repoFlags struct{ location, secret string }

// isRemote reports whether the location is a URL to clone. A path that exists is always a checkout.
func (f repoFlags) isRemote() bool {
	_, err := os.Stat(f.location)
	return err != nil && piloopclient.IsRemoteURL(f.location)
}

// createWithRepository creates the Session with a clone of the URL, or with a copy of the checkout.
func (c *connection) createWithRepository(ctx context.Context, session *v1alpha1.Session, flags repoFlags) error {
	if flags.isRemote() {
		session.Spec.Workspace.Repositories = []v1alpha1.Repository{piloopclient.CloneOf(flags.location, flags.secret)}
		return c.Create(ctx, session)
	}

	// Reading a large checkout takes long too, so the lock is held only to create the Session.
	c.unlock()
	snapshot, err := checkout.Open(ctx, flags.location)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	repository := v1alpha1.Repository{
		Name: piloopclient.RepositoryName(filepath.Base(snapshot.Top)), Upload: true, SecretName: v1alpha1.ObjectName(flags.secret),
	}
	if piloopclient.IsRemoteURL(snapshot.Origin) {
		repository.URL = withoutCredential(snapshot.Origin)
	}
	session.Spec.Workspace.Repositories = []v1alpha1.Repository{repository}
	if err := c.lock(local.ToWork); err != nil {
		return err
	}
	if err := c.Create(ctx, session); err != nil {
		return err
	}

	leftOut := slices.Concat(snapshot.LeftOut, []string{"other branches, tags, hooks and git's settings"})
	note(c.command, "Working on a copy of %s with its uncommitted changes. Left out: %s.", snapshot.Top, strings.Join(leftOut, "; "))
	return c.withoutLock(func() error {
		return c.Upload(ctx, session, repository.Name, func(out io.Writer) error { return snapshot.Pack(ctx, out) })
	})
}

// withoutCredential removes a password or a token from a remote's URL, because the agent will see the URL.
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
		address.User = nil
		address.RawQuery = ""
	}
	return address.String()
}
