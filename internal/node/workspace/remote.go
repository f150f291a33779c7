package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// Remote is where a repository comes from and is pushed to.
type Remote struct {
	URL        string
	SecretName string

	Username, Password string
	SSHKey, KnownHosts string
}

// hostPath returns the path of a remote on this node, or nothing.
func (r Remote) hostPath() string {
	if path := strings.TrimPrefix(r.URL, "file://"); filepath.IsAbs(path) {
		return path
	}
	return ""
}

// credentialHelper answers from git's environment, so the credential is in no argument and no file.
const credentialHelper = `!answer() { test "$1" = get && printf 'username=%s\npassword=%s\n' "$PILOOP_GIT_USERNAME" "$PILOOP_GIT_PASSWORD"; }; answer`

// reach lets git use the remote. No agent can read what it is given for that, and forget removes it.
func (g git) reach(remote Remote) (_ git, forget func(), err error) {
	scratch := g.w.private("remote")
	forget = func() { _ = removeAll(scratch) } // The next use tries again.
	if err := renew(scratch); err != nil {
		return g, forget, err
	}
	g.paths = g.paths.With(confine.Paths{Write: []string{scratch}})
	g.secrets = append(g.secrets, remote.Password)
	g.options = append(g.options, "-c", "credential.helper=", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120")
	g = g.with("TMPDIR="+scratch, "GIT_ALLOW_PROTOCOL=https:http:ssh")

	switch address, _ := url.Parse(remote.URL); {
	case remote.hostPath() != "":
		path, allowed := g.w.store.Host.HostPath(remote.hostPath(), g.w.HostRoots)
		if !allowed {
			return g, forget, errHostPath(remote.hostPath())
		}
		g.paths.Read = append(g.paths.Read, path)
		g = g.with("GIT_ALLOW_PROTOCOL=file")
	case address != nil && strings.HasPrefix(address.Scheme, "http"):
		if remote.Password != "" { // For this host only, wherever it may redirect to.
			g.options = append(g.options, "-c", "credential."+address.Scheme+"://"+address.Host+".helper="+credentialHelper)
			g = g.with("PILOOP_GIT_USERNAME="+cmp.Or(remote.Username, address.User.Username(), "git"), "PILOOP_GIT_PASSWORD="+remote.Password)
		}
	default:
		key, hosts := filepath.Join(scratch, "key"), filepath.Join(scratch, "known_hosts")
		g = g.with("GIT_SSH_VARIANT=ssh", "GIT_SSH_COMMAND="+shellescape.QuoteCommand([]string{
			"ssh", "-F", os.DevNull, "-o", `IdentityFile="` + key + `"`, "-o", `UserKnownHostsFile="` + hosts + `"`,
			"-o", "StrictHostKeyChecking=yes", "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
			"-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30",
		}))
		err = errors.Join(writeLines(key, remote.SSHKey), writeLines(hosts, remote.KnownHosts))
	}
	return g, forget, err
}

// writeLines ends each line as ssh insists on, however the Secret was saved.
func writeLines(path, text string) error {
	if text == "" {
		return nil
	}
	return os.WriteFile(path, []byte(strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n"))+"\n"), 0o600)
}

func errHostPath(path string) error {
	return fmt.Errorf("%s does not exist on the node under any of spec.sandbox.hostPathRoots in Settings", path)
}

// advise adds the remedy to the failures that have a common one.
func (r Remote) advise(err error) error {
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "Host key verification failed"):
		return fmt.Errorf("%w\nPut the host's line, as ssh-keyscan prints it, under known_hosts in the repository's Secret", err)
	case strings.Contains(text, "could not read Username"), strings.Contains(text, "Authentication failed"), strings.Contains(text, "Permission denied (publickey"):
		return fmt.Errorf("%w\nThe repository's secretName must name a Secret with a valid password, or ssh-privatekey", err)
	}
	return err
}
