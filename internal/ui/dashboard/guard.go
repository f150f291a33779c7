package dashboard

import (
	"crypto/subtle"
	"net"
	"net/http"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
)

// maxFormBytes has room for a prompt at its limit, with every byte escaped.
const maxFormBytes = 4 * v1alpha1.MaxPromptBytes

var headers = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Referrer-Policy":              "same-origin", // The token is in the path.
	"X-Content-Type-Options":       "nosniff",
	"X-DNS-Prefetch-Control":       "off", // A link's host name could carry data out with no click.
	"Cross-Origin-Resource-Policy": "same-origin",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cache-Control":                "no-store",
}

// guard admits only the user's own page, with the token. It accepts any port, so that ssh -L works.
func (d *Dashboard) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range headers {
			w.Header().Set(name, value)
		}
		host, _, _ := net.SplitHostPort(r.Host) // After an error the host is empty, and is refused.
		start := r.URL.Path[:min(len(r.URL.Path), len(d.base)+1)]
		origin := r.Header.Get("Origin")
		switch {
		case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, host):
			http.Error(w, "The dashboard answers only as 127.0.0.1 or localhost.", http.StatusForbidden)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "The dashboard answers only its own pages.", http.StatusForbidden)
		case subtle.ConstantTimeCompare([]byte(start), []byte(d.base+"/")) == 0:
			http.Error(w, "Follow the whole link that piloop dashboard has printed. Each start makes a new one.", http.StatusUnauthorized)
		default:
			r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
			next.ServeHTTP(w, r)
		}
	})
}
