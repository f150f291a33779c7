// Package subresources serves what belongs to a Session but is too large for its resource.
package subresources

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/filters"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/workspace"
)

// route is a subresource. Its verb is what RBAC calls its method.
type route struct {
	name, method, verb string
	serve              func(node, http.ResponseWriter, *http.Request, *v1alpha1.Session) error
}

var routes = []route{
	{name: "log", method: http.MethodGet, verb: "get", serve: node.log},
	{name: "diff", method: http.MethodGet, verb: "get", serve: node.diff},
	{name: "files", method: http.MethodGet, verb: "get", serve: node.files},
	{name: "upload", method: http.MethodPut, verb: "update", serve: node.upload},
	{name: "push", method: http.MethodPost, verb: "create", serve: node.push},
}

// proxied matches the beginning of a path that goes through the proxy subresource. Its group is the Session's path.
var proxied = regexp.MustCompile(
	"^(" + regexp.QuoteMeta(v1alpha1.SubresourcesPrefix) + "namespaces/[^/]+/sessions/[^/]+)/" + v1alpha1.ProxySubresource + "/")

// Configure prepares an API server for the subresources. They get no time limit. A request through the proxy
// subresource is authorised as a request for the subresource behind it.
func Configure(config *server.Config) {
	names := sets.NewString()
	for _, each := range routes {
		names.Insert(each.name)
	}
	config.LongRunningFunc = filters.BasicLongRunningRequestCheck(sets.NewString("watch"), names)

	build := config.BuildHandlerChainFunc
	config.BuildHandlerChainFunc = func(api http.Handler, config *server.Config) http.Handler {
		chain := build(api, config)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if proxied.MatchString(r.URL.Path) {
				r = r.Clone(r.Context())
				r.URL.Path = proxied.ReplaceAllString(r.URL.Path, "$1/")
				r.URL.RawPath = ""
			}
			chain.ServeHTTP(w, r)
		})
	}
}

// Discovery lists the subresources.
func Discovery(w http.ResponseWriter, _ *http.Request) {
	list := metav1.APIResourceList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: v1alpha1.SubresourcesGroupVersion.String(),
	}
	add := func(name string, verbs ...string) {
		resource := metav1.APIResource{Name: "sessions/" + name, Namespaced: true, Kind: "Session", Verbs: verbs}
		list.APIResources = append(list.APIResources, resource)
	}
	add(v1alpha1.ProxySubresource, "get", "create", "update")
	for _, each := range routes {
		add(each.name, each.verb)
	}
	responsewriters.WriteRawJSON(http.StatusOK, list, w)
}

// newMux finds each request's Session, and answers errors as the Kubernetes API does, so that its
// clients can show them.
func newMux(sessions client.Reader, serve func(route, http.ResponseWriter, *http.Request, *v1alpha1.Session) error) http.Handler {
	mux := http.NewServeMux()
	for _, each := range routes {
		pattern := each.method + " " + v1alpha1.SubresourcePath("{namespace}", "{name}", each.name)
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Content-Type-Options", "nosniff")
			var session v1alpha1.Session
			err := sessions.Get(r.Context(), client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}, &session)
			if err == nil {
				err = serve(each, w, r, &session)
			}
			if err != nil && !errors.Is(err, context.Canceled) {
				writeError(w, err)
			}
		})
	}
	return mux
}

func writeError(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*apierrors.StatusError](err)
	if errors.Is(err, workspace.ErrBadRequest) {
		failure = apierrors.NewBadRequest(err.Error())
	} else if !ok {
		failure = apierrors.NewInternalError(err)
	}
	status := failure.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	responsewriters.WriteRawJSON(int(status.Code), status, w)
}

func unavailable(format string, args ...any) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf(format, args...))
}
