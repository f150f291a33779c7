package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
)

// Sandbox returns what Settings, which may be nil, allow every Session.
func Sandbox(settings *v1alpha1.Settings) workspace.Config {
	if settings == nil {
		return workspace.Config{}
	}
	sandbox, git := settings.Spec.Sandbox, settings.Spec.GitIdentity
	return workspace.Config{
		Granted:   confine.Paths{Read: asStrings(sandbox.ReadPaths), Write: asStrings(sandbox.WritePaths)},
		HostRoots: asStrings(sandbox.HostPathRoots), AllowUnconfined: sandbox.AllowUnconfined, GitName: git.Name, GitEmail: git.Email,
	}
}

func asStrings(paths []v1alpha1.AbsolutePath) (all []string) {
	for _, path := range paths {
		all = append(all, string(path))
	}
	return all
}

// sandbox adds the Session's own variables. Its secrets are those that have been resolved so far.
func (r *resolver) sandbox(in Inputs) workspace.Config {
	sandbox, env := Sandbox(in.Settings), r.values(in.Session.Spec.Env)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		sandbox.Env = append(sandbox.Env, name+"="+env[name])
	}
	sandbox.Secrets = slices.Concat(r.secrets, r.hostSecrets(in.Settings.Spec.Models))
	return sandbox
}

// Workspace returns what a new Session's work directory gets, and the sandbox in which it is made.
func Workspace(in Inputs) (workspace.Contents, workspace.Config, *engine.Error) {
	spec := in.Session.Spec.Workspace
	contents := workspace.Contents{Setup: spec.Setup}
	for _, file := range spec.Files {
		contents.Files = append(contents.Files, workspace.File{Path: string(file.Path), Content: file.Content, Executable: file.Executable})
	}
	r := resolver{Sources: in.Sources, namespace: in.Session.Namespace}
	for _, repository := range spec.Repositories {
		remote := workspace.Remote{URL: repository.URL, SecretName: string(repository.SecretName)}
		if !repository.Upload {
			remote = r.remote(remote)
		}
		contents.Repositories = append(contents.Repositories, workspace.Repository{
			Name: repository.Name, Remote: remote, Ref: repository.Ref, Depth: int(repository.Depth), Upload: repository.Upload,
		})
	}
	switch {
	case contents.Empty():
		return contents, workspace.Config{}, nil
	case in.Settings == nil:
		return contents, workspace.Config{}, NoSettings
	}
	sandbox := r.sandbox(in)
	return contents, sandbox, r.problem
}

// Remote returns where a checkout is pushed to. The spec may have changed since it was made.
func Remote(session *v1alpha1.Session, checkout workspace.Checkout, sources Sources) (workspace.Remote, error) {
	remote := workspace.Remote{URL: checkout.URL, SecretName: checkout.SecretName}
	for _, repository := range session.Spec.Workspace.Repositories {
		if repository.Name == checkout.Name {
			remote = workspace.Remote{URL: repository.URL, SecretName: string(repository.SecretName)}
		}
	}
	r := resolver{Sources: sources, namespace: session.Namespace}
	remote = r.remote(remote)
	if r.problem != nil {
		return remote, r.problem
	}
	return remote, nil
}

func (r *resolver) remote(remote workspace.Remote) workspace.Remote {
	if remote.SecretName == "" {
		return remote
	}
	data := r.wholeSecret(v1alpha1.ObjectName(remote.SecretName))
	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	remote.Username, remote.Password = text("username"), r.hide(text("password"))
	remote.SSHKey, remote.KnownHosts = r.hide(text("ssh-privatekey")), text("known_hosts")
	if remote.Password+remote.SSHKey == "" {
		r.fail(reason.SecretNotFound, "Secret %q has neither of the keys password and ssh-privatekey. Add one.", remote.SecretName)
	}
	return remote
}
