package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

// BaseConfig returns what Settings, which may be nil, give the commands of every Session.
func BaseConfig(settings *v1alpha1.Settings) workspace.Config {
	if settings == nil {
		return workspace.Config{}
	}
	sandbox := settings.Spec.Sandbox
	return workspace.Config{
		Granted:         confine.Paths{Read: asStrings(sandbox.ReadPaths), Write: asStrings(sandbox.WritePaths)},
		HostRoots:       asStrings(sandbox.HostPathRoots),
		AllowUnconfined: sandbox.AllowUnconfined,
		GitName:         settings.Spec.GitIdentity.Name,
		GitEmail:        settings.Spec.GitIdentity.Email,
	}
}

func asStrings(paths []v1alpha1.AbsolutePath) (all []string) {
	for _, path := range paths {
		all = append(all, string(path))
	}
	return all
}

// workspaceConfig adds the Session's own variables to BaseConfig, and all secrets that have been resolved so far.
func (r *resolver) workspaceConfig(in Inputs) (workspace.Config, error) {
	env, err := r.values(in.Session.Spec.Env)
	if err != nil {
		return workspace.Config{}, err
	}
	config := BaseConfig(in.Settings)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		config.Env = append(config.Env, name+"="+env[name])
	}
	config.Secrets = slices.Concat(r.secrets, r.sources.secretVariables(in.Settings.Spec.Models))
	return config, nil
}

// Workspace returns what a new Session's work directory gets, and the Config of the commands that fill it.
func Workspace(in Inputs) (workspace.Contents, workspace.Config, error) {
	if in.Settings == nil {
		return workspace.Contents{}, workspace.Config{}, ErrNoSettings
	}
	r := resolver{sources: in.Sources, namespace: in.Session.Namespace}
	contents, err := r.contents(in.Session.Spec.Workspace)
	if err != nil {
		return workspace.Contents{}, workspace.Config{}, err
	}
	config, err := r.workspaceConfig(in)
	return contents, config, err
}

func (r *resolver) contents(spec v1alpha1.Workspace) (_ workspace.Contents, err error) {
	contents := workspace.Contents{Setup: spec.Setup}
	for _, file := range spec.Files {
		contents.Files = append(contents.Files, workspace.File{Path: string(file.Path), Content: file.Content, Executable: file.Executable})
	}
	for _, declared := range spec.Repositories {
		repository := workspace.Repository{
			Name:   declared.Name,
			Remote: workspace.Remote{URL: declared.URL, SecretName: string(declared.SecretName)},
			Ref:    declared.Ref,
			Depth:  int(declared.Depth),
			Upload: declared.Upload,
		}
		if !declared.Upload { // An upload needs its credential only for a push.
			if repository.Remote, err = r.withCredential(repository.Remote); err != nil {
				return workspace.Contents{}, err
			}
		}
		contents.Repositories = append(contents.Repositories, repository)
	}
	return contents, nil
}

// Remote returns where a checkout is pushed to. The Session's spec may have changed since the checkout was made.
func Remote(session *v1alpha1.Session, checkout workspace.Checkout, sources Sources) (workspace.Remote, error) {
	remote := workspace.Remote{URL: checkout.URL, SecretName: checkout.SecretName}
	for _, repository := range session.Spec.Workspace.Repositories {
		if repository.Name == checkout.Name {
			remote = workspace.Remote{URL: repository.URL, SecretName: string(repository.SecretName)}
		}
	}
	r := resolver{sources: sources, namespace: session.Namespace}
	return r.withCredential(remote)
}

func (r *resolver) withCredential(remote workspace.Remote) (workspace.Remote, error) {
	if remote.SecretName == "" {
		return remote, nil
	}
	data, err := r.wholeSecret(v1alpha1.ObjectName(remote.SecretName))
	if err != nil {
		return workspace.Remote{}, err
	}
	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	remote.Username = text("username")
	remote.Password = text("password")
	remote.SSHKey = text("ssh-privatekey")
	remote.KnownHosts = text("known_hosts")
	if remote.Password == "" && remote.SSHKey == "" {
		return workspace.Remote{}, problem.New(reason.SecretNotFound,
			"Secret %q has neither of the keys password and ssh-privatekey. Add one.", remote.SecretName)
	}
	r.addSecret(remote.Password)
	r.addSecret(remote.SSHKey)
	return remote, nil
}
