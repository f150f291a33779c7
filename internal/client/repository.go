package client

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
)

var (
	remoteURL    = regexp.MustCompile(`^((https?|ssh)://|[\w][-\w.@]+:([^:/\\]|/[^/]))`)
	notInDirName = regexp.MustCompile(`^[-.]+|[^-\w.]+`)
)

// IsRemoteURL reports whether git would reach the location over a network.
func IsRemoteURL(location string) bool { return remoteURL.MatchString(location) }

// CloneOf returns the repository that is a clone of the URL, under the name that git would give it. The Secret may be empty.
func CloneOf(url, secret string) v1alpha1.Repository {
	name := strings.TrimSuffix(path.Base(strings.ReplaceAll(url, ":", "/")), ".git")
	return v1alpha1.Repository{Name: RepositoryName(name), URL: url, SecretName: v1alpha1.ObjectName(secret)}
}

// RepositoryName makes a directory's name into one that the API accepts for a repository.
func RepositoryName(base string) string {
	return cmp.Or(notInDirName.ReplaceAllString(base[:min(len(base), 100)], "_"), "repository")
}
