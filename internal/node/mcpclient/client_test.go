package mcpclient

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/rig"
)

// newTurn returns a Turn that is confined to a work directory of its own.
func newTurn(servers ...engine.MCPServer) engine.Turn {
	dir := GinkgoT().TempDir()
	return engine.Turn{
		WorkDir: dir, MCPServers: servers, Secrets: []string{"dummy-token"}, CleanupTimeout: time.Minute,
		Sandbox: sandbox.Spec{
			Host: confine.NewHost([]string{"PATH=" + os.Getenv("PATH")}, GinkgoT().TempDir()),
			Own:  confine.Paths{Write: []string{dir}},
			Mark: rand.Text(),
		},
	}
}

func connect(turn engine.Turn) *Client {
	client := Connect(turn)
	DeferCleanup(func(ctx context.Context) {
		Expect(client.Close(ctx)).To(BeTrue())
		Expect(sandbox.Remaining(turn.Sandbox.Mark)).To(BeEmpty())
	})
	return client
}

// webServer serves tools that return their arguments. It wants a header.
func webServer(schemas map[string]string) engine.MCPServer {
	server := mcp.NewServer(&mcp.Implementation{Name: "web"}, &mcp.ServerOptions{Instructions: "Be brief."})
	echo := func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(call.Params.Arguments)}}}, nil
	}
	for name, schema := range schemas {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}, echo)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Token") != "dummy-token" {
			http.Error(w, "no token", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	DeferCleanup(web.Close)
	return engine.MCPServer{Name: "web", URL: web.URL, Headers: map[string]string{"X-Token": "dummy-token"}}
}

const anyObject = `{"type":"object"}`

var _ = Describe("a Client", func() {
	It("runs a real server in the Turn's sandbox, although a wrapper prints a banner", func(ctx context.Context) {
		outside := filepath.Join(GinkgoT().TempDir(), "private")
		Expect(os.WriteFile(outside, []byte("private"), 0o600)).To(Succeed())
		program := filepath.Join(rig.MCPServers(), "mcp-server-filesystem")
		turn := newTurn(engine.MCPServer{
			Name: "files", Command: "sh", Env: map[string]string{"OUTSIDE": outside},
			Args: []string{"-c", `echo Starting; cat "$OUTSIDE" >copy; exec "$0" .`, program},
		})
		turn.Sandbox.Granted.Read = []string{filepath.Dir(rig.MCPServers())}
		client := connect(turn)

		offer, _, err := client.Tools(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(offer.Tools).To(ContainElement(HaveField("Name", "mcp__files__write_file")))
		Expect(client.Call(ctx, "mcp__files__write_file", []byte(`{"path":"note","content":"kept"}`))).To(HaveField("Failed", false))
		Expect(os.ReadFile(filepath.Join(turn.WorkDir, "note"))).To(BeEquivalentTo("kept"))
		Expect(os.ReadFile(filepath.Join(turn.WorkDir, "copy"))).To(BeEmpty())
	})

	It("applies the policies, and withholds a tool that providers would refuse", func(ctx context.Context) {
		server := webServer(map[string]string{
			"free": anyObject, "guarded": anyObject, "hidden": anyObject, "odd": `{"type":"object","properties":{"a b":{}}}`,
		})
		server.Policies = map[string]engine.Policy{"guarded": engine.AlwaysAsk, "hidden": engine.NeverAllow}
		client := connect(newTurn(server))

		offer, notices, err := client.Tools(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(offer.Tools).To(HaveExactElements(
			And(HaveField("Name", "mcp__web__free"), HaveField("Ask", false)),
			And(HaveField("Name", "mcp__web__guarded"), HaveField("Ask", true))))
		Expect(offer.Instructions).To(HaveSuffix("Be brief."))
		Expect(notices).To(HaveExactElements(ContainSubstring(`"a b"`)))
		Expect(client.Call(ctx, "mcp__web__free", []byte(`{"a":1}`))).To(Equal(engine.ToolResult{Text: `{"a":1}`}))
		Expect(client.Call(ctx, "mcp__web__hidden", []byte(`{}`))).To(HaveField("Failed", true))
	})

	It("keeps names unique when it has to change them", func(ctx context.Context) {
		long := strings.Repeat("x", 70)
		offer, _, err := connect(newTurn(webServer(map[string]string{
			"a.b": anyObject, "a_b": anyObject, long + "1": anyObject, long + "2": anyObject,
		}))).Tools(ctx)
		Expect(err).NotTo(HaveOccurred())
		names := map[string]bool{}
		for _, tool := range offer.Tools {
			Expect(tool.Name).To(MatchRegexp(`^[A-Za-z0-9_-]{1,64}$`))
			names[tool.Name] = true
		}
		Expect(names).To(HaveLen(4))
	})

	DescribeTable("returns a problem for", func(ctx context.Context, server func() engine.MCPServer, words string) {
		_, _, err := connect(newTurn(server())).Tools(ctx)
		Expect(problem.Is(err, reason.InvalidConfiguration)).To(BeTrue(), "%v", err)
		Expect(err).To(MatchError(ContainSubstring(words)))
	},
		Entry("a missing program", func() engine.MCPServer { return engine.MCPServer{Command: "no-such-server"} }, "no no-such-server on"),
		Entry("a program that exits", func() engine.MCPServer {
			return engine.MCPServer{Command: "sh", Args: []string{"-c", "echo bad dummy-token >&2"}}
		}, "\nbad [redacted]"),
		Entry("a policy for a tool that does not exist", func() engine.MCPServer {
			server := webServer(map[string]string{"delete": anyObject})
			server.Policies = map[string]engine.Policy{"remove": engine.NeverAllow}
			return server
		}, `no tool "remove"`),
	)

	It("stops waiting for a silent server when the context ends", func(ctx context.Context) {
		client := connect(newTurn(engine.MCPServer{Command: "sleep", Args: []string{"600"}}))
		ctx, cancel := context.WithCancel(ctx)
		cancel()
		Expect(client.Tools(ctx)).Error().To(MatchError(context.Canceled))
	})
})

var _ = DescribeTable("plainSchema", func(given, want string) {
	var schema any
	Expect(json.Unmarshal([]byte(given), &schema)).To(Succeed())
	Expect(json.Marshal(plainSchema(schema))).To(MatchJSON(want))
},
	Entry("makes an object of nothing", `null`, `{"type":"object","properties":{}}`),
	Entry("merges allOf, with what it requires", `{"allOf":[{"properties":{"a":{}},"required":["a"]},{"properties":{"b":{}}}]}`,
		`{"type":"object","properties":{"a":{},"b":{}},"required":["a"]}`),
	Entry("merges alternatives, and requires nothing of them",
		`{"oneOf":[{"properties":{"a":{"const":1}},"required":["a"]},{"properties":{"a":{"const":2}}}]}`,
		`{"type":"object","properties":{"a":{"anyOf":[{"const":1},{"const":2}]}}}`),
	Entry("follows a reference to itself only so far", `{"$ref":"#/$defs/A","$defs":{"A":{"$ref":"#/$defs/A","properties":{"a":{}}}}}`,
		`{"type":"object","properties":{"a":{}},"$defs":{"A":{"$ref":"#/$defs/A","properties":{"a":{}}}}}`),
)

var _ = DescribeTable("a result's text", func(given mcp.CallToolResult, want string) {
	Expect(convertResult(&given).Text).To(HavePrefix(want))
},
	Entry("joins texts and links",
		mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "a"}, &mcp.ResourceLink{URI: "b"}}}, "a\nb"),
	Entry("falls back on structured content", mcp.CallToolResult{StructuredContent: object{"a": 1}}, `{"a":1}`),
	Entry("mentions audio", mcp.CallToolResult{Content: []mcp.Content{&mcp.AudioContent{}}}, unsupportedContent),
	Entry("mentions a broken image",
		mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{Data: []byte("x")}}}, "[an image is left out"),
)
