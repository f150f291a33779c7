// Package v1alpha1 declares piloop's kinds and their condition types.
//
// +kubebuilder:object:generate=true
// +groupName=piloop.dev
package v1alpha1

import (
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	// GroupVersion holds the kinds of this package.
	GroupVersion = schema.GroupVersion{Group: "piloop.dev", Version: "v1alpha1"}

	// SubresourcesGroupVersion serves what is too large for a resource, such as a Session's log.
	SubresourcesGroupVersion = schema.GroupVersion{Group: "subresources.piloop.dev", Version: "v1alpha1"}
)

// SubresourcesPrefix begins the path of every subresource.
var SubresourcesPrefix = "/apis/" + SubresourcesGroupVersion.String() + "/"

// SubresourcePath is where a subresource of a Session is served.
func SubresourcePath(namespace, session, subresource string) string {
	return path.Join(SubresourcesPrefix, "namespaces", namespace, "sessions", session, subresource)
}

// ProxySubresource is the prefix of every subresource but the log, as in sessions/NAME/proxy/diff. A cluster's
// API server ends a request after a minute unless its subresource has this name, or is the log.
const ProxySubresource = "proxy"

// MaxPageEvents is the highest limit that a request for a page of the log may name.
const MaxPageEvents = 10000
