package workspace

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

// Remote is where a repository comes from and is pushed to.
type Remote struct {
	URL        string
	SecretName string

	Username, Password string
	SSHKey, KnownHosts string
}

// hostPath returns the path of a remote on this node, or "" for a remote on a server.
func (r Remote) hostPath() string {
	if path := strings.TrimPrefix(r.URL, "file://"); filepath.IsAbs(path) {
		return path
	}
	return ""
}

// credentialHelper answers from git's environment, so the credential is in no argument and no file.
const credentialHelper = `!answer() { test "$1" = get && ` +
	`printf 'username=%s\npassword=%s\n' "$PILOOP_GIT_USERNAME" "$PILOOP_GIT_PASSWORD"; }; answer`

// withRemote returns a runner that can reach the remote. It may write credentials to the scratch directory.
func (w *Workspace) withRemote(runner git.Runner, remote Remote, scratch string) (git.Runner, error) {
	runner = runner.
		WithConfig("credential.helper=", "http.lowSpeedLimit=1", "http.lowSpeedTime=120").
		WithEnv("TMPDIR="+scratch, "GIT_ALLOW_PROTOCOL=https:http:ssh")
	runner.Spec = runner.Spec.WithPaths(confine.Paths{Write: []string{scratch}})
	runner.Secrets = []string{remote.Password}

	if remote.hostPath() != "" {
		path, allowed := w.store.Host.HostPath(remote.hostPath(), w.HostRoots)
		if !allowed {
			return git.Runner{}, errHostPath(remote.hostPath())
		}
		return w.withHostPath(runner, path, scratch)
	}
	if address, err := url.Parse(remote.URL); err == nil && strings.HasPrefix(address.Scheme, "http") {
		return withPassword(runner, remote, address), nil
	}
	return withSSH(runner, remote, scratch)
}

// withHostPath lets git read all roots, because a linked work tree, a submodule or a shared clone keeps its objects in another
// repository. The repository may have any owner: git only serves objects from it, and runs nothing that it configures.
func (w *Workspace) withHostPath(runner git.Runner, path, scratch string) (git.Runner, error) {
	runner.Spec = runner.Spec.WithPaths(confine.Paths{Read: []string{path}})
	runner.Spec.Granted = runner.Spec.Granted.With(confine.Paths{Read: w.HostRoots})
	// A setting on the command line would not reach the git that serves.
	err := writeTextFiles(scratch, map[string]string{"config": "[safe]\ndirectory = *"})
	return runner.WithEnv("GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+filepath.Join(scratch, "config")), err
}

// withPassword offers the password only to the remote's own host, and not to one that it redirects to.
func withPassword(runner git.Runner, remote Remote, address *url.URL) git.Runner {
	if remote.Password == "" {
		return runner
	}
	return runner.
		WithConfig("credential."+address.Scheme+"://"+address.Host+".helper="+credentialHelper).
		WithEnv("PILOOP_GIT_USERNAME="+cmp.Or(remote.Username, address.User.Username(), "git"), "PILOOP_GIT_PASSWORD="+remote.Password)
}

func withSSH(runner git.Runner, remote Remote, scratch string) (git.Runner, error) {
	if err := writeTextFiles(scratch, map[string]string{"key": remote.SSHKey, "known_hosts": remote.KnownHosts}); err != nil {
		return git.Runner{}, err
	}
	ssh := shellescape.QuoteCommand([]string{
		"ssh", "-F", os.DevNull,
		"-o", `IdentityFile="` + filepath.Join(scratch, "key") + `"`,
		"-o", `UserKnownHostsFile="` + filepath.Join(scratch, "known_hosts") + `"`,
		"-o", "StrictHostKeyChecking=yes", "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
		"-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30",
	})
	return runner.WithEnv("GIT_SSH_VARIANT=ssh", "GIT_SSH_COMMAND="+ssh), nil
}

// withRemedy adds the remedy to the common failures of reaching a remote.
func withRemedy(err error) error {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case says("Host key verification failed"):
		return fmt.Errorf("%w\nPut the host's line, as ssh-keyscan prints it, under known_hosts in the repository's Secret", err)
	case says("could not read Username"), says("Authentication failed"), says("Permission denied (publickey"):
		return fmt.Errorf("%w\nThe repository's secretName must name a Secret with a valid password, or ssh-privatekey", err)
	}
	return err
}
