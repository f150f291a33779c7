// Package dashboard serves a live web view of Sessions and Turns, with one user's credentials.
package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"html/template"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/pkg/browser"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	piloopclient "github.com/piloop/piloop/internal/client"
)

// Options configure a Dashboard.
type Options struct {
	Config *rest.Config
	// Server names the API server to the user, and ServerFlags to a command that the user is to type. Flags adds the namespace.
	Server, ServerFlags, Flags string
	// Namespace is the only namespace to show, unless AllNamespaces is set and the user may read them all.
	Namespace     string
	AllNamespaces bool
	Port          uint16
}

// Dashboard is a running web server.
type Dashboard struct {
	// URL has the token.
	URL string

	// base is the path that all others lie below. It holds the token, since a cookie would go to every
	// port of the machine, also to a server that an agent has started.
	base        string
	server      string
	serverFlags string
	flags       string
	// namespace is where a new Session goes, unless the user names another.
	namespace     string
	approvalQueue approvalQueue
	api           *piloopclient.Client
	resources     *resourceCache
	http          *http.Server
	redirectFile  *os.File
	templates     *template.Template
}

// Start returns once the resources have been read.
func Start(ctx context.Context, opts Options) (*Dashboard, error) {
	api, err := piloopclient.New(opts.Config)
	if err != nil {
		return nil, err
	}
	d := &Dashboard{
		base: "/" + rand.Text(), api: api,
		server: opts.Server, serverFlags: opts.ServerFlags, flags: opts.Flags, namespace: opts.Namespace,
	}
	d.templates = d.parseTemplates()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", opts.Port))
	if err != nil {
		return nil, err
	}
	d.resources, err = startResourceCache(ctx, api, opts)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	d.redirectFile, err = os.CreateTemp("", "piloop-dashboard-*.html")
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	d.URL = "http://" + listener.Addr().String() + d.base + "/"
	d.http = &http.Server{Handler: d.guard(d.routes()), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = d.http.Serve(listener) }() // It returns when closed.
	return d, nil
}

// handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (d *Dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(files))
	for pattern, handle := range map[string]handler{
		"GET /{$}":                                 d.overview,
		"GET /live":                                d.liveOverview,
		"GET /sessions/{namespace}/{name}":         d.session,
		"GET /sessions/{namespace}/{name}/live":    d.liveSession,
		"GET /sessions/{namespace}/{name}/earlier": d.earlier,
		"GET /sessions/{namespace}/{name}/patch":   d.patch,
		"GET /turns/{namespace}/{name}":            d.turn,
		"GET /turns/{namespace}/{name}/live":       d.liveTurn,
		"GET /new":                                 d.newSession,
		"POST /new":                                creation(d.startSession),
		"POST /sessions/{namespace}/{name}/send":   creation(d.send),
		"POST /sessions/{namespace}/{name}/delete": action(d.delete),
		"POST /sessions/{namespace}/{name}/stop":   action(d.stop),
		"POST /sessions/{namespace}/{name}/fork":   creation(d.fork),
		"POST /turns/{namespace}/{name}/cancel":    action(d.cancel),
		"POST /turns/{namespace}/{name}/decide":    action(d.decide),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := handle(w, r); err != nil {
				d.fail(w, r, err)
			}
		})
	}
	return http.StripPrefix(d.base, mux)
}

func keyOf(r *http.Request) client.ObjectKey {
	return client.ObjectKey{Namespace: r.PathValue("namespace"), Name: r.PathValue("name")}
}

func uidOf(r *http.Request) types.UID { return types.UID(r.URL.Query().Get("uid")) }

// Open shows the dashboard in the user's browser. It goes through a private file, because the URL has the token
// and any process, even an agent's, can read the browser's arguments.
func (d *Dashboard) Open() error {
	if _, err := fmt.Fprintf(d.redirectFile, `<!doctype html><meta http-equiv="refresh" content="0;url=%s">`, d.URL); err != nil {
		return err
	}
	browser.Stdout = nil
	browser.Stderr = nil
	return browser.OpenFile(d.redirectFile.Name())
}

// Close ends all requests.
func (d *Dashboard) Close() error {
	serverErr := d.http.Close()
	closeErr := d.redirectFile.Close()
	removeErr := os.Remove(d.redirectFile.Name())
	return errors.Join(serverErr, closeErr, removeErr)
}
