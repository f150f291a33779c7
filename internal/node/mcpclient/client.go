// Package mcpclient runs the MCP servers of a Turn, and offers their tools to whichever engine runs it.
package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// connectTimeout leaves a server the time to download itself, as npx and uvx do.
	connectTimeout = 2 * time.Minute
	// closeTimeout is how long a server gets to shut down by itself.
	closeTimeout = 500 * time.Millisecond
	// maxResultBytes and maxInstructionBytes keep one call, or one server, from filling the context.
	maxResultBytes      = 50 << 10
	maxInstructionBytes = 8 << 10
)

// Client has a connection to each server.
type Client struct {
	turn      engine.Turn
	processes sandbox.Group
	servers   []*server

	stopConnecting context.CancelFunc
	// connected is closed when each server has answered, or one has failed.
	connected chan struct{}
	failure   error
}

// Connect starts the Turn's servers in the background, so that an engine can start beside them.
func Connect(turn engine.Turn) *Client {
	c := &Client{turn: turn, connected: make(chan struct{})}
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	c.stopConnecting = cancel
	all, ctx := errgroup.WithContext(ctx)
	for _, declared := range turn.MCPServers {
		s := &server{MCPServer: declared}
		c.servers = append(c.servers, s)
		all.Go(func() error { return c.connect(ctx, s) })
	}
	go func() {
		defer close(c.connected)
		c.failure = all.Wait()
	}()
	return c
}

func (c *Client) connect(ctx context.Context, s *server) error {
	err := s.connect(ctx, c.turn, &c.processes)
	if err == nil {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("it has not answered within %s", connectTimeout)
	}
	return problem.New(reason.InvalidConfiguration,
		"MCP server %q does not work. Correct it, and send the prompt again: %v%s", s.Name, err, s.stderrNote())
}

// Tools waits for the servers. It returns their tools, and a notice for the user about each tool that it withholds.
func (c *Client) Tools(ctx context.Context) (engine.NodeTools, []string, error) {
	select {
	case <-c.connected:
	case <-ctx.Done():
		return engine.NodeTools{}, nil, context.Cause(ctx)
	}
	if c.failure != nil {
		return engine.NodeTools{}, nil, c.failure
	}
	var offer engine.NodeTools
	var instructions, notices []string
	for _, s := range c.servers {
		for _, each := range s.tools {
			offer.Tools = append(offer.Tools, each.NodeTool)
		}
		if text := strings.TrimSpace(s.session.InitializeResult().Instructions); text != "" && len(s.tools) > 0 {
			clipped := clip.Middle(text, maxInstructionBytes)
			instructions = append(instructions, fmt.Sprintf("The MCP server %s says of its tools:\n%s", s.Name, clipped))
		}
		notices = append(notices, s.notices...)
	}
	offer.Instructions = strings.Join(instructions, "\n\n")
	return offer, notices, nil
}

// Call runs one of the tools that Tools has returned. It has no time limit of its own.
func (c *Client) Call(ctx context.Context, name string, input json.RawMessage) engine.ToolResult {
	<-c.connected
	for _, s := range c.servers {
		if i := slices.IndexFunc(s.tools, func(t tool) bool { return t.Name == name }); i >= 0 {
			result := s.call(ctx, s.tools[i], input)
			result.Text = clip.Middle(result.Text, maxResultBytes)
			return result
		}
	}
	return engine.ToolResult{Text: fmt.Sprintf("there is no tool %q", name), Failed: true}
}

// Close ends the servers. It reports whether their processes have gone within the CleanupTimeout.
func (c *Client) Close(ctx context.Context) bool {
	c.stopConnecting()
	<-c.connected
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	var all sync.WaitGroup
	for _, s := range c.servers {
		all.Go(func() { s.disconnect(ctx) })
	}
	all.Wait()
	c.processes.Close(c.turn.CleanupTimeout)
	return c.processes.IsGone()
}
