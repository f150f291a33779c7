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
	// bindTimeout is for a request that follows its Session's creation at once, as an upload does.
	// It outlasts a change of leader.
	bindTimeout      = 20 * time.Second
	bindPollInterval = 25 * time.Millisecond
	dialTimeout      = 5 * time.Second
)

var discardLog = log.New(io.Discard, "", 0)

// certificateKey carries to the dialler the certificate that a node has published.
type certificateKey struct{}

// Forwarder passes each request on to its Session's node. Whoever mounts it authorises the requests.
func Forwarder(api client.Reader, self identity.Identity) http.Handler {
	transport := newTransport(self)
	return newMux(api, func(each route, w http.ResponseWriter, r *http.Request, session *v1alpha1.Session) error {
		if err := waitForBinding(r.Context(), api, session); err != nil {
			return err
		}
		endpoint, err := endpointOf(r.Context(), api, session.Status.NodeName)
		if err != nil {
			return err
		}
		path := v1alpha1.SubresourcePath(session.Namespace, session.Name, each.name)
		if err := forward(w, r, transport, endpoint, path); err != nil {
			return unavailable("the node agent on %s cannot be reached (%v); see kubectl describe nodeagent %[1]s",
				session.Status.NodeName, err)
		}
		return nil
	})
}

// newTransport trusts only the certificate in each request's context.
func newTransport(self identity.Identity) *http.Transport {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		published := func() ([]*x509.Certificate, error) {
			return x509.ParseCertificates(ctx.Value(certificateKey{}).([]byte))
		}
		dialler := tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: self.Mutual(published)}
		return dialler.DialContext(ctx, network, address)
	}
	return &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute, DialTLSContext: dial}
}

// forward returns an error, and has written nothing, if the node cannot be reached.
func forward(w http.ResponseWriter, r *http.Request, transport http.RoundTripper, endpoint v1alpha1.Endpoint, path string) error {
	var failure error
	proxy := httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  discardLog,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL = &url.URL{Scheme: "https", Host: endpoint.Address, Path: path, RawQuery: r.URL.RawQuery}
			p.Out.Header = http.Header{"Last-Event-Id": r.Header.Values("Last-Event-ID")} // No credential goes to a node.
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = err },
	}
	w.Header().Del("X-Content-Type-Options") // The node sets it.
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), certificateKey{}, endpoint.Certificate)))
	return failure
}

// waitForBinding refreshes the Session until it has a node, or its status says why it has none. It polls, because a
// client.Reader offers no watch.
func waitForBinding(ctx context.Context, api client.Reader, session *v1alpha1.Session) error {
	if session.Status.NodeName != "" {
		return nil
	}
	readyMessage := func() string { return session.Status.Condition(v1alpha1.ConditionReady).Message }
	err := wait.PollUntilContextTimeout(ctx, bindPollInterval, bindTimeout, false, func(context.Context) (bool, error) {
		if err := api.Get(ctx, client.ObjectKeyFromObject(session), session); err != nil {
			return false, err
		}
		return session.Status.NodeName != "" || readyMessage() != "", nil
	})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if session.Status.NodeName == "" {
		return unavailable("the Session has no node yet. %s", readyMessage())
	}
	return nil
}

func endpointOf(ctx context.Context, api client.Reader, nodeName string) (v1alpha1.Endpoint, error) {
	var agent v1alpha1.NodeAgent
	err := api.Get(ctx, client.ObjectKey{Name: nodeName}, &agent)
	switch {
	case apierrors.IsNotFound(err):
		return v1alpha1.Endpoint{}, apierrors.NewResourceExpired(
			"the Session's node " + nodeName + " was given up, with its files and events")
	case err != nil:
		return v1alpha1.Endpoint{}, err
	case agent.Silent():
		return v1alpha1.Endpoint{}, unavailable("%s", agent.Status.Condition(v1alpha1.ConditionReady).Message)
	}
	return agent.Status.Endpoint, nil
}
