// Package embedded is a real Kubernetes API server inside this process, stored in SQLite. It serves
// piloop's kinds and the few core kinds that kubectl needs around them.
package embedded

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	extensionsoptions "k8s.io/apiextensions-apiserver/pkg/cmd/server/options"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"

	"github.com/piloop/piloop/internal/storage/datadir"
)

const adminName = "admin"

// Options configure a Server.
type Options struct {
	Dir datadir.Dir
	// OnRequest is called for each request that comes with the kubeconfig's token, and done when the request has ended.
	OnRequest func() (done func())
	// Configure can change the server's configuration before the server is built.
	Configure func(*server.Config)
}

// Server is a running API server.
type Server struct {
	// Config is for clients in this process.
	Config *rest.Config
	// Mux takes further handlers, which get only authorised requests.
	Mux *mux.PathRecorderMux

	// cleanups run in reverse order when the server stops.
	cleanups []func()
}

// Start returns once piloop's kinds are served and the kubeconfig is written. The caller must own
// the directory, and must Stop the server.
func Start(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{}
	// The API server exits the process if it is stopped half-way through its start.
	if err := s.start(context.WithoutCancel(ctx), opts); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context, opts Options) error {
	store, err := startStore(ctx, opts.Dir.State())
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, store.stop)
	access, err := openAccess(opts.Dir)
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = access.listener.Close() })

	api, err := assemble(store, access, opts)
	if err != nil {
		return fmt.Errorf("assemble the API server: %w", err)
	}
	s.Config = api.LoopbackClientConfig
	s.Mux = api.Handler.NonGoRestfulMux

	serving, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = api.PrepareRun().RunWithContext(serving) // A failure shows as a server that is never ready.
	}()
	s.cleanups = append(s.cleanups, func() {
		stop()
		<-stopped
	})

	if err := install(ctx, s.Config); err != nil {
		return fmt.Errorf("start the API server: %w", err)
	}
	return access.writeKubeconfig(opts.Dir.Kubeconfig())
}

// Stop ends open watches, and closes the database.
func (s *Server) Stop() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// assemble builds the server without the library's recommended options, which delegate to a kube-apiserver.
func assemble(store *store, access *access, opts Options) (*server.GenericAPIServer, error) {
	config := server.NewRecommendedConfig(extensions.Codecs)
	config.EffectiveVersion = parsableVersion{compatibility.DefaultBuildEffectiveVersion()}
	config.MergedResourceConfig = extensions.DefaultAPIResourceConfigSource()
	config.EnableProfiling = false
	config.EnableMetrics = false
	config.ShutdownWatchTerminationGracePeriod = time.Second
	config.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		return server.DefaultBuildHandlerChain(reportRequests(api, opts.OnRequest), c)
	}
	opts.Configure(&config.Config)
	namer := openapi.NewDefinitionNamer(extensions.Scheme, scheme.Scheme)
	config.OpenAPIConfig = server.DefaultOpenAPIConfig(definitions, namer)
	config.OpenAPIV3Config = server.DefaultOpenAPIV3Config(definitions, namer)

	codec := extensions.Codecs.LegacyCodec(extensionsv1.SchemeGroupVersion)
	storage := options.NewEtcdOptions(storagebackend.NewDefaultConfig("/registry", codec))
	storage.StorageConfig.Transport = store.transport()
	storage.EnableGarbageCollection = false        // Its finalizers would wait for a collector that is not here.
	storage.WatchCacheSizes = []string{"events#0"} // They are many, and seldom read.

	if err := secure(&config.Config, access); err != nil {
		return nil, err
	}
	if err := storage.ApplyTo(&config.Config); err != nil {
		return nil, err
	}
	if err := guardNamespaces(config); err != nil {
		return nil, err
	}
	crdStorage := extensionsoptions.NewCRDRESTOptionsGetter(*storage, nil, config.StorageObjectCountTracker)
	completed := (&extensions.Config{GenericConfig: config, ExtraConfig: extensions.ExtraConfig{
		CRDRESTOptionsGetter: uncachedWorkloads{RESTOptionsGetter: crdStorage, db: store.db},
		MasterCount:          1,
		ServiceResolver:      webhook.NewDefaultServiceResolver(),
	}}).Complete()
	completed.GenericConfig.EnableDiscovery = true // Complete expects an aggregator to serve /apis.
	built, err := completed.New(server.NewEmptyDelegate())
	if err != nil {
		return nil, err
	}
	built.GenericAPIServer.DiscoveryGroupManager.AddGroup(piloopGroup())
	return built.GenericAPIServer, installCore(built.GenericAPIServer, *storage)
}

// secure admits the kubeconfig's token and this process, over TLS, and nobody else.
func secure(config *server.Config, access *access) error {
	certificate, err := dynamiccertificates.NewStaticCertKeyContent("serving", access.pem, access.pem)
	if err != nil {
		return err
	}
	config.SecureServing = &server.SecureServingInfo{Listener: access.listener, Cert: certificate}
	config.ExternalAddress = access.listener.Addr().String()
	config.LoopbackClientConfig, err = access.inProcessConfig()
	if err != nil {
		return err
	}
	config.Authentication.Authenticator = authenticatorfactory.NewFromTokens(map[string]*user.DefaultInfo{
		access.token: {Name: adminName, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
	}, nil)
	config.Authorization.Authorizer = authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup)
	return nil
}

func reportRequests(next http.Handler, onRequest func() func()) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		who, known := request.UserFrom(r.Context())
		if known && who.GetName() == adminName {
			done := onRequest()
			defer done()
		}
		next.ServeHTTP(w, r)
	})
}

// parsableVersion replaces the library's placeholder, on which `kubectl version` fails.
type parsableVersion struct {
	basecompatibility.EffectiveVersion
}

func (v parsableVersion) Info() *version.Info {
	info := v.EffectiveVersion.Info()
	info.GitVersion = fmt.Sprintf("v%s.%s.0+piloop", info.Major, info.Minor)
	info.GitCommit = ""
	return info
}
