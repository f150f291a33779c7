// Package aggregation is the controller's extension of a cluster's API server.
package aggregation

import (
	"net"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/rest"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/internal/apiserver/subresources"
	"github.com/piloop/piloop/internal/client/kube"
)

// shutdownTimeout is how long requests in progress get to finish. A client resumes a stream at another replica.
const shutdownTimeout = 5 * time.Second

// Options configure the server.
type Options struct {
	// Kubeconfig is empty in a pod.
	Kubeconfig string
	Listener   net.Listener
	Identity   identity.Identity
	// Subresources gets the requests that the cluster has authenticated and authorised.
	Subresources http.Handler
}

// NewServer returns a server that is yet to be run.
func NewServer(opts Options) (*server.GenericAPIServer, error) {
	certificate, key, err := opts.Identity.PEM()
	if err != nil {
		return nil, err
	}
	serving, err := dynamiccertificates.NewStaticCertKeyContent("serving", certificate, key)
	if err != nil {
		return nil, err
	}
	config := server.NewConfig(serializer.NewCodecFactory(kube.Scheme))
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.LoopbackClientConfig = &rest.Config{}
	config.SecureServing = &server.SecureServingInfo{Listener: opts.Listener, Cert: serving}
	config.ExternalAddress = opts.Listener.Addr().String()
	config.EnableDiscovery = false // With no list of groups, the cluster asks subresources.Discovery directly.
	config.EnableIndex = false
	config.EnableProfiling = false
	config.EnableMetrics = false
	subresources.Configure(config)

	authentication := options.NewDelegatingAuthenticationOptions()
	authentication.RemoteKubeConfigFile = opts.Kubeconfig
	if err := authentication.ApplyTo(&config.Authentication, config.SecureServing, nil); err != nil {
		return nil, err
	}
	authorization := options.NewDelegatingAuthorizationOptions()
	authorization.RemoteKubeConfigFile = opts.Kubeconfig
	if err := authorization.ApplyTo(&config.Authorization); err != nil {
		return nil, err
	}

	api, err := config.Complete(nil).New("piloop", server.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	api.ShutdownTimeout = shutdownTimeout
	api.Handler.NonGoRestfulMux.UnlistedHandlePrefix(v1alpha1.SubresourcesPrefix, opts.Subresources)
	api.Handler.NonGoRestfulMux.UnlistedHandleFunc(strings.TrimSuffix(v1alpha1.SubresourcesPrefix, "/"), subresources.Discovery)
	return api, nil
}
