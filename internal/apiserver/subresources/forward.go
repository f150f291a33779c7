package subresources

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/apiserver/identity"
)

const (
	// bindPatience is for a request that follows its Session's creation at once, as an upload does.
	// It outlasts a change of leader.
	bindPatience = 20 * time.Second
	bindPoll     = 25 * time.Millisecond
	dialTimeout  = 5 * time.Second
)

var quiet = log.New(io.Discard, "", 0)

// certificateKey carries to the dialler the certificate that a node has published.
type certificateKey struct{}

// Forwarder passes each request on to its Session's node. Whoever mounts it authorises the requests.
func Forwarder(api client.Reader, self identity.Identity) http.Handler {
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			dialler := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: self.Mutual(func() ([]*x509.Certificate, error) {
				return x509.ParseCertificates(ctx.Value(certificateKey{}).([]byte))
			})}
			return dialler.DialContext(ctx, network, address)
		},
	}
	return newMux(api, func(each route, w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) (failure error) {
		endpoint, err := endpointOf(r.Context(), api, session)
		if err != nil {
			return err
		}
		w.Header().Del("X-Content-Type-Options") // The node sets it.
		proxy := httputil.ReverseProxy{
			Transport: transport, ErrorLog: quiet,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL = &url.URL{Scheme: "https", Host: endpoint.Address, Path: v1alpha1.SubresourcePath(session.Namespace, session.Name, each.name), RawQuery: r.URL.RawQuery}
				p.Out.Header = http.Header{"Last-Event-Id": r.Header.Values("Last-Event-ID")} // No credential goes to a node.
			},
			ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
				failure = unavailable("the node agent on %s cannot be reached (%v); see kubectl describe nodeagent %[1]s", session.Status.NodeName, err)
			},
		}
		proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), certificateKey{}, endpoint.Certificate)))
		return failure
	})
}

func endpointOf(ctx context.Context, api client.Reader, session *v1alpha1.Session) (v1alpha1.Endpoint, error) {
	ready := func() string { return session.Status.Condition(v1alpha1.ConditionReady).Message }
	if session.Status.NodeName == "" {
		err := wait.PollUntilContextTimeout(ctx, bindPoll, bindPatience, false, func(context.Context) (bool, error) {
			err := api.Get(ctx, client.ObjectKeyFromObject(session), session)
			return session.Status.NodeName != "" || ready() != "", err
		})
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return v1alpha1.Endpoint{}, err
		}
	}
	if session.Status.NodeName == "" {
		return v1alpha1.Endpoint{}, unavailable("the Session has no node yet. %s", ready())
	}

	var agent v1alpha1.NodeAgent
	switch err := api.Get(ctx, client.ObjectKey{Name: session.Status.NodeName}, &agent); {
	case apierrors.IsNotFound(err):
		return v1alpha1.Endpoint{}, apierrors.NewResourceExpired("the Session's node " + session.Status.NodeName + " was given up, with its files and events")
	case agent.Silent():
		return v1alpha1.Endpoint{}, unavailable("%s", agent.Status.Condition(v1alpha1.ConditionReady).Message)
	default:
		return agent.Status.Endpoint, err
	}
}
