package server

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/piloop/piloop/internal/server/metrics"
)

// serve answers on the listener until the returned server is closed.
func serve(listener net.Listener, handler http.Handler) *http.Server {
	// The error log is off, or it would have a line for every failed TLS handshake.
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }() // It returns when closed.
	return server
}

func listen(ctx context.Context, address, flag string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; pass another %s", err, flag)
	}
	return listener, nil
}

// monitor serves metrics and probes to anyone, unless the address is empty. Liveness does not depend
// on the API server, or its outage would end the running Turns.
func monitor(ctx context.Context, address string, ready func() bool) (stop func(), err error) {
	if address == "" {
		return func() {}, nil
	}
	listener, err := listen(ctx, address, "--metrics-address")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics.Handler())
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "starting or stopping", http.StatusServiceUnavailable)
		}
	})
	server := serve(listener, mux)
	return func() { _ = server.Close() }, nil
}
