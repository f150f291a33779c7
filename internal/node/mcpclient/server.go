package mcpclient

import (
	"context"
	"encoding/json"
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
	// stdioVersion is the last version of the protocol that begins with a handshake. Older servers hang or exit on anything else.
	stdioVersion = "2025-11-25"
)

type server struct {
	engine.MCPServer
	session *mcp.ClientSession
	tools   []tool
	notices []string

	// These are set only for a server that is a program. stderr may be read once stderrDone is closed.
	process    *sandbox.Process
	stderr     *redact.Tail
	stderrDone chan struct{}
}

func (s *server) connect(ctx context.Context, turn engine.Turn, processes *sandbox.Group) error {
	client := mcp.NewClient(&mcp.Implementation{Name: "piloop", Version: version.String()}, nil)
	if s.URL != "" {
		transport := &mcp.StreamableClientTransport{Endpoint: s.URL, HTTPClient: &http.Client{Transport: s}, DisableStandaloneSSE: true}
		return s.openSession(ctx, client, transport, &mcp.ClientSessionOptions{})
	}

	if err := s.start(turn, processes); err != nil {
		return err
	}
	stopWatching := s.stopWhenDone(ctx)
	defer stopWatching()
	workDir := url.URL{Scheme: "file", Path: turn.WorkDir}
	client.AddRoots(&mcp.Root{URI: workDir.String()}) //nolint:staticcheck // Servers of stdioVersion ask for roots.
	transport := &mcp.IOTransport{Reader: onlyMessages(s.process.Stdout), Writer: s.process.Stdin, MaxLineLength: maxMessageBytes}
	return s.openSession(ctx, client, transport, &mcp.ClientSessionOptions{ProtocolVersion: stdioVersion})
}

func (s *server) openSession(ctx context.Context, client *mcp.Client, transport mcp.Transport, options *mcp.ClientSessionOptions) error {
	session, err := client.Connect(ctx, transport, options)
	if err != nil {
		return err
	}
	s.session = session
	return s.listTools(ctx)
}

// start runs the server's program in the Turn's sandbox.
func (s *server) start(turn engine.Turn, processes *sandbox.Group) error {
	path := s.Command
	if filepath.Base(s.Command) == s.Command {
		path = turn.Sandbox.LookPath(s.Command)
	}
	if path == "" {
		return fmt.Errorf("there is no %s on the node's PATH", s.Command)
	}
	spec := turn.Sandbox
	for name, value := range s.Env {
		spec = spec.WithEnv(name + "=" + value)
	}
	process, err := processes.Start(spec, sandbox.Command{Path: path, Args: s.Args, Dir: turn.WorkDir, StreamInput: true})
	if err != nil {
		return err
	}
	s.process = process
	s.stderr = redact.NewTail(maxStderrBytes, turn.Secrets...)
	s.stderrDone = make(chan struct{})
	go func() {
		defer close(s.stderrDone)
		_, _ = io.Copy(s.stderr, process.Stderr)
	}()
	return nil
}

// stopWhenDone stops the server's program if the context ends, until the returned function is called. Otherwise the SDK
// would stay blocked in a write that the program does not read.
func (s *server) stopWhenDone(ctx context.Context) func() bool {
	return context.AfterFunc(ctx, func() {
		if s.process != nil {
			s.process.Stop()
		}
	})
}

// RoundTrip adds the headers, except to a request that a redirect has sent to another host.
func (s *server) RoundTrip(request *http.Request) (*http.Response, error) {
	if own, err := url.Parse(s.URL); err == nil && own.Scheme == request.URL.Scheme && own.Host == request.URL.Host {
		request = request.Clone(request.Context())
		for name, value := range s.Headers {
			request.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

// stderrNote returns the stderr of a program that has ended, on a new line, or "".
func (s *server) stderrNote() string {
	if s.process == nil {
		return ""
	}
	select {
	case <-s.stderrDone:
		return strings.TrimSuffix("\n"+strings.TrimSpace(s.stderr.String()), "\n")
	case <-time.After(closeTimeout):
		return ""
	}
}

func (s *server) call(ctx context.Context, t tool, input json.RawMessage) engine.ToolResult {
	stopWatching := s.stopWhenDone(ctx)
	defer stopWatching()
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
		_ = s.session.Close() // The Turn has its outcome, whatever the server says.
		if s.process != nil {
			<-s.process.Gone()
		}
	}()
	select {
	case <-closed:
	case <-ctx.Done():
	}
}
