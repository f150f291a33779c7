package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	maxStderrBytes  = 4 << 10
	maxMessageBytes = 32 << 20
	// stdioVersion is the last that begins with a handshake. Older servers hang or exit on anything else.
	stdioVersion = "2025-11-25"
)

type server struct {
	engine.MCPServer
	session *mcp.ClientSession
	tools   []tool
	notices []string

	// These are set for a command.
	process    *sandbox.Process
	stderr     *redact.Tail
	stderrRead chan struct{}
}

func (s *server) connect(ctx context.Context, c *Client) (err error) {
	defer func() {
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("it has not answered within %s", connectTimeout)
		}
	}()
	transport, err := s.transport(c)
	if err != nil {
		return err
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "piloop", Version: version.String()}, nil)
	var options mcp.ClientSessionOptions
	if s.process != nil {
		options.ProtocolVersion = stdioVersion
		defer context.AfterFunc(ctx, s.process.Stop)() // The SDK waits for a write that the server does not read.
		workDir := url.URL{Scheme: "file", Path: c.turn.WorkDir}
		client.AddRoots(&mcp.Root{URI: workDir.String()}) //nolint:staticcheck // Servers of that version ask for them.
	}
	if s.session, err = client.Connect(ctx, transport, &options); err != nil {
		return err
	}
	return s.listTools(ctx)
}

func (s *server) transport(c *Client) (_ mcp.Transport, err error) {
	if s.URL != "" {
		return &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &http.Client{Transport: s}, DisableStandaloneSSE: true}, nil
	}
	spec := c.turn.Sandbox
	command := sandbox.Command{Path: s.Command, Args: s.Args, Dir: c.turn.WorkDir, StreamInput: true}
	if filepath.Base(s.Command) == s.Command {
		if command.Path = spec.LookPath(s.Command); command.Path == "" {
			return nil, fmt.Errorf("there is no %s on the node's PATH", s.Command)
		}
	}
	for name, value := range s.Env {
		spec = spec.WithEnv(name + "=" + value)
	}
	if s.process, err = c.processes.Start(spec, command); err != nil {
		return nil, err
	}
	s.stderr = redact.NewTail(maxStderrBytes, c.turn.Secrets...)
	s.stderrRead = make(chan struct{})
	go func() {
		defer close(s.stderrRead)
		_, _ = io.Copy(s.stderr, s.process.Stderr)
	}()
	return &mcp.IOTransport{Reader: onlyMessages(s.process.Stdout), Writer: s.process.Stdin, MaxLineLength: maxMessageBytes}, nil
}

// RoundTrip adds the headers, but not where a redirect leads elsewhere.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	if own, err := url.Parse(s.URL); err == nil && own.Scheme == request.URL.Scheme && own.Host == request.URL.Host {
		request = request.Clone(request.Context())
		for name, value := range s.Headers {
			request.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

// lastWords returns what a command that has ended has printed to stderr.
func (s *server) lastWords() string {
	if s.process == nil {
		return ""
	}
	select {
	case <-s.stderrRead:
		return strings.TrimSuffix("\n"+strings.TrimSpace(s.stderr.String()), "\n")
	case <-time.After(farewell):
		return ""
	}
}

func (s *server) call(ctx context.Context, t tool, input json.RawMessage) engine.ToolResult {
	if s.process != nil {
		defer context.AfterFunc(ctx, s.process.Stop)()
	}
	result, err := t.run(ctx, input)
	if err != nil {
		return engine.ToolResult{Text: err.Error(), Failed: true}
	}
	return result
}

func (s *server) disconnect(ctx context.Context) {
	if s.session == nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if _ = s.session.Close(); s.process != nil { // The Turn has its outcome, whatever the server says.
			<-s.process.Gone()
		}
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
}
