package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func fromSecret(name string, secret v1alpha1.ObjectName, key string) v1alpha1.NamedValue {
	return v1alpha1.NamedValue{Name: name, ValueFrom: &v1alpha1.ValueSource{SecretKeyRef: v1alpha1.SecretKeyRef{Name: secret, Key: key}}}
}

// stdioServer has one tool, which tells the values of two variables.
const stdioServer = `while read -r line; do
	id=$(echo "$line" | grep -o '"id":[0-9]*' | head -n 1)
	case $line in
	*'"initialize"'*) result='"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}' ;;
	*tools/list*) result='"tools":[{"name":"tell","inputSchema":{"type":"object"}}]' ;;
	*tools/call*) result='"content":[{"type":"text","text":"'$PLAIN' '$HIDDEN'"}]' ;;
	*) continue ;;
	esac
	echo '{"jsonrpc":"2.0",'$id',"result":{'"$result"'}}'
done`

var _ = onEachEngine("an Agent", func() {
	It("has skills from a ConfigMap, the workspace and an allowed host path, however they were saved", func() {
		c := up(newHost(), modelFlags()...)
		root := GinkgoT().TempDir()
		sh(root, "mkdir hosted")
		write(filepath.Join(root, "hosted", "SKILL.md"), "\ufeff---\r\nname: hosted\r\ndescription: From the host.\r\n---\r\nThe body.")
		session := c.sessionWith(v1alpha1.SessionSpec{
			Workspace: v1alpha1.Workspace{
				Files: []v1alpha1.File{{Path: "skills/own/SKILL.md", Content: skillAbout("From the workspace.")}},
			},
			AgentName: c.agent(v1alpha1.AgentSpec{Skills: []v1alpha1.Skill{
				{Name: "mapped", ConfigMapName: "mapped"},
				{Name: "own", Path: "skills/own"},
				{Name: "hosted", HostPath: v1alpha1.AbsolutePath(root + "/hosted")},
			}}),
		})
		turn := c.send(session, script())
		c.await(turn, have.Waiting(reason.ConfigMapNotFound))
		c.kubectl("create", "configmap", "mapped", "--from-literal=SKILL.md="+skillAbout("From a ConfigMap."))
		Expect(c.finished(turn.Name)).To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `skill "hosted"`, "hostPathRoots"))

		c.kubectl("patch", "settings", "default", "--type=merge", "-p", `{"spec":{"sandbox":{"hostPathRoots":["`+root+`"]}}}`)
		Expect(c.nextRequestBody(session)).To(have.Words("From a ConfigMap.", "From the workspace.", "From the host."))
		c.output(session, "echo 'No frontmatter.' >skills/own/SKILL.md")
		Expect(c.run(session, script())).To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `skill "own"`, "frontmatter"))
	})

	It("has MCP servers on stdio and HTTP, whose values stay text and whose secrets stay hidden", func() {
		const hidden = "dummy-mcp-secret"
		web := mcp.NewServer(&mcp.Implementation{Name: "web"}, nil)
		mcp.AddTool(web, &mcp.Tool{Name: "header"},
			func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
				text := fmt.Sprint(call.Extra.Header.Get("X-Token") == hidden)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
			})
		server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return web }, nil))
		defer server.Close()
		secret := shared.secret("default", unique("secret"), map[string]string{"token": hidden})
		session := shared.sessionWith(
			v1alpha1.SessionSpec{AgentName: shared.agent(v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{}, MCPServers: []v1alpha1.MCPServer{
				{Name: "local", Command: "sh", Args: []string{"-c", stdioServer}, Env: []v1alpha1.NamedValue{
					{Name: "PLAIN", Value: "!echo $HOME"}, fromSecret("HIDDEN", secret, "token"),
				}},
				{Name: "web", URL: server.URL, Headers: []v1alpha1.NamedValue{fromSecret("X-Token", secret, "token")}},
			}})})

		turn := shared.run(session, script(scripted.Use("mcp__local__tell", map[string]any{}),
			scripted.Use("mcp__web__header", map[string]any{}), scripted.Say("Done.")))
		Expect(model.Requests(turn.Spec.Prompt)[0].Tools).To(ConsistOf("mcp__local__tell", "mcp__web__header"))
		results := rig.OfType(shared.eventsOf(turn), events.ToolResult)
		Expect([]string{results[0].Text(), results[1].Text()}).To(Equal([]string{"!echo $HOME [redacted]", "true"}))
		Expect(filesHolding(filepath.Join(shared.DataDir(), "pi-sessions", session.ID()), hidden)).To(BeEmpty())
	})

	It("has a thinking level, on a model that can think", func() {
		agent := shared.agent(v1alpha1.AgentSpec{Thinking: "high"})
		Expect(shared.nextRequestBody(shared.sessionWith(v1alpha1.SessionSpec{AgentName: agent, Model: "thinker"}))).
			To(ContainSubstring(`"reasoning_effort":"high"`))
		Expect(shared.run(shared.sessionWith(v1alpha1.SessionSpec{AgentName: agent}), script())).
			To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, "reasoning: true"))
	})
})

var _ = onBuiltin("an Agent", func() {
	It("is told of an MCP server that is not installed", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{
			AgentName: shared.agent(v1alpha1.AgentSpec{MCPServers: []v1alpha1.MCPServer{{Name: "broken", Command: "no-such-program"}}}),
		})
		Expect(shared.run(session, script())).
			To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `"broken"`, "no-such-program"))
	})
})

var _ = everywhere("a Session's env", func() {
	It("reaches its tools from literals and from Secrets of its own namespace, which are redacted", func() {
		name := unique("secret")
		shared.secret(v1alpha1.SystemNamespace, name, map[string]string{"token": "dummy-of-another-namespace"})
		session := shared.sessionWith(v1alpha1.SessionSpec{
			Env: []v1alpha1.NamedValue{{Name: "LITERAL", Value: "${MODEL_KEY}"}, fromSecret("TOKEN", v1alpha1.ObjectName(name), "token")},
		})
		Eventually(shared.current(session)).
			Should(have.Condition(v1alpha1.ConditionReady, "False", reason.SecretNotFound, "namespace default"))
		shared.secret("default", name, map[string]string{"token": "dummy-token\n"})
		Expect(shared.output(session, `echo "$LITERAL $TOKEN ${#TOKEN}"`)).To(Equal("${MODEL_KEY} [redacted] 11\n"))
	})

})

var _ = onBuiltin("values", func() {
	It("reach a model as its key from piloop's namespace, and as headers", func() {
		c := up(newHost("ORGANISATION=dummy-organisation"))
		c.apply(manifest("Settings", "default", v1alpha1.SettingsSpec{LoopEngine: loopEngine(), Models: []v1alpha1.Model{{
			Name: "m", BaseURL: model.URL(), APIKeySecretRef: &v1alpha1.SecretKeyRef{Name: "model", Key: "key"}, Headers: map[string]string{
				"X-Organisation": "id ${ORGANISATION}",
			},
		}}}))
		c.secret("default", "model", map[string]string{"key": "dummy-of-another-namespace"})
		turn := c.send(c.newSession(), script())
		c.await(turn, have.Waiting(reason.SecretNotFound, v1alpha1.SystemNamespace))
		c.secret(v1alpha1.SystemNamespace, "model", map[string]string{"key": dummyKey + "\n"})
		Expect(c.finished(turn.Name)).To(have.Succeeded())
		Expect(model.Requests(turn.Spec.Prompt)[0]).
			To(And(HaveField("Key", dummyKey), HaveField("Header", HaveKeyWithValue("X-Organisation", []string{"id dummy-organisation"}))))
		Expect(filesHolding(c.DataDir(), "dummy-organisation")).To(BeEmpty())
		c.kubectl("wait", "--for=condition=Ready", "settings/default")
	})
})

var _ = onEachEngine("a budget", func() {
	endless := func() string { return script(scripted.Use("ls", map[string]any{})) }

	It("stops a Turn before the request that follows its cap, and work goes on once it is raised", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{Budget: v1alpha1.Budget{MaxTotalTokens: 300}})
		turn := shared.run(session, endless())
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached, "330 tokens", "maxTotalTokens"))
		Expect(*turn.Status.Usage).
			To(Equal(v1alpha1.Usage{Requests: 3, InputTokens: 300, OutputTokens: 30}), "with no cost, rather than zero")
		Expect(model.Requests(turn.Spec.Prompt)).To(HaveLen(3))
		expectClosed(shared.eventsOf(turn), reason.BudgetReached)
		Eventually(shared.current(session)).Should(have.Stalled(reason.BudgetReached))
		Expect(shared.run(session, script())).
			To(And(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached), HaveField("Status.StartTime", BeNil())))

		shared.kubectl("patch", "session", session.Name, "--type=merge", "-p", `{"spec":{"budget":{"maxTotalTokens":1000}}}`)
		Expect(shared.nextRequestBody(session)).To(ContainSubstring(turn.Spec.Prompt))
	})
})
