package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// serverWith serves a tool for each schema, which answers with its arguments.
func serverWith(schemas map[string]string) v1alpha1.MCPServer {
	web := mcp.NewServer(&mcp.Implementation{Name: "web"}, nil)
	for name, schema := range schemas {
		web.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)},
			func(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(call.Params.Arguments)}}}, nil
			})
	}
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return web }, nil))
	DeferCleanup(server.Close)
	return v1alpha1.MCPServer{Name: "web", URL: server.URL}
}

func (c *cluster) sessionWithServers(modelName string, servers ...v1alpha1.MCPServer) *v1alpha1.Session {
	return c.sessionWith(v1alpha1.SessionSpec{Model: modelName, AgentName: c.agent(v1alpha1.AgentSpec{MCPServers: servers})})
}

var _ = onEachEngine("MCP servers", func() {
	It("that are real give an Agent with a list of tools their own too, with instructions, images and resources", func() {
		before := len(model.AllRequests())
		c := up(newHost("PATH="+rig.Path()), noStandbys, "--engine", engine, "--model", "claude-sonnet-5-5",
			"--api", "anthropic-messages", "--base-url", model.URL())
		c.kubectl("patch", "settings/default", "--type=merge", "-p",
			`{"spec":{"sandbox":{"readPaths":["`+filepath.Dir(rig.MCPServers())+`"]}}}`)
		session := c.sessionWith(v1alpha1.SessionSpec{AgentName: c.agent(
			v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{{Name: "read"}}, MCPServers: []v1alpha1.MCPServer{
				{Name: "everything", Command: filepath.Join(rig.MCPServers(), "mcp-server-everything")},
				{Name: "my-files", Command: filepath.Join(rig.MCPServers(), "mcp-server-filesystem"), Args: []string{"."}},
			}})})
		turn := c.run(session, calling(
			together(scripted.Use("mcp__everything__get-sum", object{"a": 2, "b": "3"}),
				scripted.Use("mcp__everything__get-tiny-image", object{})),
			scripted.Use("mcp__my-files__write_file", object{"path": "note", "content": "kept"}),
			scripted.Use("read", object{"path": "note"}),
			scripted.Use("mcp__my-files__read_text_file", object{"path": "/etc/hostname"}),
			scripted.Use("mcp__everything__list_resources", object{}),
			scripted.Use("mcp__everything__read_resource", object{"uri": "demo://resource/dynamic/text/1"})))
		Expect(c.results(turn)).To(HaveExactElements(ContainSubstring("is 5"), ContainSubstring("image/png, shown to the model"),
			ContainSubstring("wrote"), "kept", have.Words("ERROR", "denied"), ContainSubstring("demo://"), ContainSubstring("Resource 1")))

		requests := model.Requests(turn.Spec.Prompt)
		Expect(requests[0].Tools).To(And(ContainElements("read", "mcp__everything__echo"), Not(ContainElement("bash"))))
		Expect(requests[0].Body).To(ContainSubstring("The MCP server everything says"))
		Expect(requests[1].Images).To(Equal(1))
		Expect(refusals(before)).To(BeEmpty())
	})

	It("are waited for, whatever they print first, and fail the Turn with their last words if they do not answer", func() {
		slow := shared.sessionWithServers("", v1alpha1.MCPServer{
			Name: "slow", Command: "sh", Args: []string{"-c", "echo Starting.; until [ -e go ]; do sleep 0.1; done\n" + stdioServer},
		})
		turn := shared.send(slow, calling(scripted.Use("mcp__slow__tell", object{})))
		shared.await(turn, have.Running())
		shared.dataDirOf(slow)
		Expect(model.Requests(turn.Spec.Prompt)).To(BeEmpty())
		write(filepath.Join(slow.Status.WorkDir, "go"), "")
		Expect(shared.results(shared.finished(turn.Name))).To(HaveExactElements(Not(HavePrefix("ERROR"))))

		broken := shared.sessionWithServers("", v1alpha1.MCPServer{
			Name: "broken", Command: "sh", Args: []string{"-c", "echo no licence >&2"},
		})
		Expect(shared.run(broken, script())).To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `"broken"`, "no licence"))
		shared.kubectl("patch", "agent", string(broken.Spec.AgentName), "--type=merge", "-p", `{"spec":{"mcpServers":null}}`)
		Expect(shared.run(broken, script())).To(have.Succeeded())
	})

	It("get no number that has been rounded", func() {
		const id = 1234567890123456789
		turn := shared.run(shared.sessionWithServers("", serverWith(map[string]string{"drop": `{"type":"object"}`})),
			calling(scripted.Use("mcp__web__drop", object{"id": id})))
		Expect(shared.results(turn)).To(HaveExactElements(Or(Equal(fmt.Sprintf(`{"id":%d}`, id)), have.Words("ERROR", "too many digits"))))
	})
})

var _ = onBuiltin("MCP servers", func() {
	It("keep the parameters of a schema that is made of parts, or has a pattern in Python's syntax", func() {
		server := serverWith(map[string]string{"find": `{"type":"object","allOf":[{"$ref":"#/$defs/name"}],
			"oneOf":[{"properties":{"by":{"const":"day"}},"required":["by"]},{"properties":{"by":{"const":"week"}}}],
			"$defs":{"name":{"properties":{"name":{"type":"string","pattern":"^(?P<word>[a-z]+)$"}},"required":["name"]}}}`})
		turn := shared.run(shared.sessionWithServers("", server),
			calling(scripted.Use("mcp__web__find", object{"name": "a", "by": "week"})))
		Expect(shared.results(turn)).To(HaveExactElements(MatchJSON(`{"name":"a","by":"week"}`)))
		parameters := gjson.Get(model.Requests(turn.Spec.Prompt)[0].Body, `tools.#(function.name=="mcp__web__find").function.parameters`)
		Expect(parameters.Get(`[required,properties.name.type,properties.by.anyOf.#.const]`).Raw).
			To(MatchJSON(`[["name"],"string",["day","week"]]`))
	})

	DescribeTable("lose only the tool whose schema the provider refuses, and the log says so", func(modelName, schema string) {
		server := serverWith(map[string]string{"bad": schema, "good": `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object",
			"properties":{"pair":{"type":"array","items":[{"type":"string"}]}}}`})
		turn := shared.run(shared.sessionWithServers(modelName, server),
			calling(scripted.Use("mcp__web__good", object{"pair": []string{"a"}})))
		Expect(shared.results(turn)).To(HaveExactElements(MatchJSON(`{"pair":["a"]}`)))
		Expect(rig.OfType(shared.eventsOf(turn), events.Notice)).To(HaveLen(1))
		Expect(succeeds(shared.Command("logs", "turn/"+turn.Name))).To(ContainSubstring("mcp__web__bad is withheld"))
	},
		Entry("for a name", "claude", `{"type":"object","properties":{"a":{"type":"object","properties":{"$search":{}}}}}`),
		Entry("for anything else", "gpt", `{"type":"object","properties":{"a":{"type":"array"}}}`),
	)
})

var _ = onBuiltin("the tools of an MCP server", func() {
	It("have its policy, or their own", func() {
		server := serverWith(map[string]string{"look": `{"type":"object"}`, "change": `{"type":"object"}`, "drop": `{"type":"object"}`})
		server.PermissionPolicy = v1alpha1.PolicyAlwaysAsk
		server.Tools = []v1alpha1.MCPTool{
			{Name: "look", PermissionPolicy: v1alpha1.PolicyAlwaysAllow},
			{Name: "drop", PermissionPolicy: v1alpha1.PolicyNeverAllow},
		}
		turn := shared.send(shared.sessionWithServers("", server), calling(
			scripted.Use("mcp__web__look", object{}), scripted.Use("mcp__web__drop", object{}),
			scripted.Use("mcp__web__change", object{"what": "all"})))
		succeeds(shared.Command("deny", "turn/"+turn.Name, shared.awaitApproval(turn, "all")))
		Expect(shared.results(shared.finished(turn.Name))).
			To(HaveExactElements("{}", ContainSubstring("there is no tool"), ContainSubstring("denied")))

		server.Tools[1].Name = "dorp"
		Expect(shared.run(shared.sessionWithServers("", server), script())).
			To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `no tool "dorp"`, "change, drop, look"))
	})
})
