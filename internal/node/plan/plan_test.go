package plan

import (
	"io"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/have"
)

func getenv(name string) string {
	return map[string]string{
		"HOST": "llm.test", "KEY": " sk-secret\r\n", "NESTED": "${KEY}", "BLANK": " ",
		"TWO_LINES": "sk-secret\nmore", "NO_SCHEME": "sk-secret:11434",
	}[name]
}

func endpointSays(info models.EndpointInfo, goodEnough bool) Sources {
	return Sources{Getenv: getenv, Endpoint: func(engine.Model) (models.EndpointInfo, bool) { return info, goodEnough }}
}

var sources = endpointSays(models.EndpointInfo{}, true)

var _ = Describe("ResolveModel", func() {
	It("resolves placeholders once, without the space around their values", func() {
		Expect(ResolveModel(v1alpha1.Model{Name: "m", BaseURL: "https://${HOST}/v1", APIKey: "${KEY}"}, sources)).To(And(
			HaveField("ID", "m"), HaveField("BaseURL", "https://llm.test/v1"), HaveField("APIKey", "sk-secret"), HaveField("ContextWindow",
				int64(128000))))
		Expect(ResolveModel(v1alpha1.Model{BaseURL: "http://h", APIKey: "${NESTED}"}, sources)).To(HaveField("APIKey", "${KEY}"))
	})

	It("waits for what an endpoint tells, and refuses a window that no agent can work in", func() {
		local := v1alpha1.Model{Name: "m", BaseURL: "http://h"}
		_, err := ResolveModel(local, endpointSays(models.EndpointInfo{}, false))
		Expect(err).To(HaveField("Reason", reason.WaitingForNode))
		_, err = ResolveModel(local, endpointSays(models.EndpointInfo{ContextWindow: 4096}, true))
		Expect(err).
			To(And(HaveField("Reason", reason.InvalidConfiguration), HaveField("Message", ContainSubstring("OLLAMA_CONTEXT_LENGTH"))))
		Expect(ResolveModel(v1alpha1.Model{Name: "claude-sonnet-5-5", APIKey: "${KEY}"}, endpointSays(models.EndpointInfo{}, false))).
			To(HaveField("ContextWindow", int64(1_000_000)))
	})

	DescribeTable("names what is wrong, and never a value", func(baseURL, key, message string) {
		_, err := ResolveModel(v1alpha1.Model{Name: "m", BaseURL: baseURL, APIKey: key}, sources)
		Expect(err).To(HaveField("Reason", reason.InvalidConfiguration))
		Expect(err.Error()).To(And(ContainSubstring(message), Not(ContainSubstring("sk-secret"))))
	},
		Entry("each unset variable", "${A}/${HOST}/${A}", "${B}", "${A}, ${B}."),
		Entry("a blank variable", "http://h", "${BLANK}", "${BLANK}"),
		Entry("a value that is no URL", "${NO_SCHEME}", "", "${NO_SCHEME} does not come to a URL"),
		Entry("a password in the URL", "https://u:${KEY}@h", "", "no password"),
		Entry("a shell's default", "http://h/${A:-v1}", "", "does not come to a URL"),
		Entry("a key of two lines", "http://h", "${TWO_LINES}", "line break"),
	)
})

var _ = Describe("Resolve", func() {
	var in Inputs
	BeforeEach(func() {
		in = Inputs{Sources: sources, Session: &v1alpha1.Session{}, Agent: &v1alpha1.Agent{}, Settings: &v1alpha1.Settings{}}
		in.Session.Spec.AgentName = "scout"
		for _, name := range []string{"first", "default", "agents", "sessions"} {
			in.Settings.Spec.Models = append(in.Settings.Spec.Models, v1alpha1.Model{Name: name, BaseURL: "http://h"})
		}
	})

	It("takes the Session's model, else the Agent's, else the default, else the first", func() {
		Expect(Resolve(in)).To(HaveField("Turn.Model.ID", "first"))
		in.Settings.Spec.DefaultModel = "default"
		Expect(Resolve(in)).To(HaveField("Turn.Model.ID", "default"))
		in.Agent.Spec.Model = "agents"
		Expect(Resolve(in)).To(HaveField("Turn.Model.ID", "agents"))
		in.Session.Spec.Model = "sessions"
		Expect(Resolve(in)).To(HaveField("Turn.Model.ID", "sessions"))
	})

	It("takes a family's first model in Settings, and else the default or the parent's", func() {
		in.Settings.Spec.Models[2].ID = "claude-haiku-4-5"
		in.Agent.Spec.Model, in.Agent.Spec.Subagents = "haiku", []v1alpha1.ObjectName{"helper"}
		in.Subagents = []*v1alpha1.Agent{{Spec: v1alpha1.AgentSpec{Model: "opus"}}}
		Expect(Resolve(in)).
			To(And(HaveField("Turn.Model.Name", "agents"), HaveField("Subagents", HaveExactElements(HaveField("Model", "agents")))))
		in.Agent.Spec.Model = "opus"
		Expect(Resolve(in)).To(HaveField("Turn.Model.Name", "first"))
	})

	DescribeTable("takes the model's nearest thinking level", func(id string, agents, sessions v1alpha1.ThinkingLevel, want string) {
		in.Settings.Spec.Models[0].ID, in.Agent.Spec.Thinking, in.Session.Spec.Thinking = id, agents, sessions
		Expect(Resolve(in)).To(HaveField("Turn.Thinking", want))
	},
		Entry("medium by default", "claude-sonnet-5-5", nil, nil, "medium"),
		Entry("the Agent's", "claude-sonnet-5-5", v1alpha1.ThinkingLevel("max"), nil, "max"),
		Entry("the Session's before that", "claude-sonnet-5-5", v1alpha1.ThinkingLevel("max"), v1alpha1.ThinkingLevel("high"), "high"),
		Entry("the least, for one that cannot stop", "claude-sonnet-5-5", nil, v1alpha1.ThinkingLevel("off"), "low"),
		Entry("the most that it has", "claude-haiku-4-5", nil, v1alpha1.ThinkingLevel("max"), "high"),
		Entry("off for one that cannot think", "gpt-4.1", nil, nil, "off"),
	)

	It("refuses a policy for an MCP tool on Pi", func() {
		in.Agent.Spec.MCPServers = []v1alpha1.MCPServer{{Name: "db",
			Tools: []v1alpha1.MCPTool{{Name: "drop", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}}}}
		_, err := Resolve(in)
		Expect(err).
			To(And(HaveField("Reason", reason.ToolPolicyNotSupported), HaveField("Message", ContainSubstring("(db) has always_ask"))))
	})

	It("takes each cap of a budget from Settings, unless the Session has its own", func() {
		in.Settings.Spec.Models[0].ID = "claude-haiku-4-5"
		in.Settings.Spec.DefaultBudget = v1alpha1.Budget{MaxTotalTokens: 1, MaxCostUSD: "2"}
		in.Session.Spec.Budget.MaxTotalTokens = 3
		Expect(Resolve(in)).To(HaveField("Budget", Budget{MaxTotalTokens: 3, MaxCostUSD: "2"}))
	})

	It("refuses a cap on cost for a model without prices", func() {
		in.Settings.Spec.DefaultBudget.MaxCostUSD = "2"
		_, err := Resolve(in)
		Expect(err).To(have.Reason(reason.InvalidConfiguration, "no prices"))
	})

	DescribeTable("with a variable from a Secret", func(data map[string][]byte, readErr error, want OmegaMatcher) {
		from := &v1alpha1.ValueSource{SecretKeyRef: v1alpha1.SecretKeyRef{Name: "token", Key: "key"}}
		in.Session.Spec.Env = []v1alpha1.NamedValue{{Name: "A", ValueFrom: from}}
		in.Sources.Secret = func(client.ObjectKey) (map[string][]byte, error) { return data, readErr }
		planned, err := Resolve(in)
		if err != nil {
			Expect(err).To(want)
		} else {
			Expect(planned.WorkspaceConfig).To(want)
		}
	},
		Entry("drops a file's last line break, and hides the value", map[string][]byte{"key": []byte("value\r\n")}, nil,
			And(HaveField("Env", ConsistOf("A=value")), HaveField("Secrets", ContainElement("value")))),
		Entry("lists the keys if one is missing", map[string][]byte{"other": nil}, nil, have.Reason(reason.SecretNotFound, "only [other]")),
		Entry("waits for the Secret", nil, apierrors.NewNotFound(schema.GroupResource{}, ""), have.Reason(reason.SecretNotFound)),
		Entry("waits for access", nil, apierrors.NewForbidden(schema.GroupResource{}, "", nil), have.Reason(reason.AccessDenied)),
		Entry("takes no outage for a missing Secret", nil, io.ErrUnexpectedEOF, BeIdenticalTo(io.ErrUnexpectedEOF)),
	)

	It("hides the keys of all models, and a token in a URL, but not a host's name", func() {
		in.Settings.Spec.Models[1].APIKey, in.Settings.Spec.Models[2].BaseURL = "${KEY}", "https://${HOST}/${NO_SCHEME}"
		Expect(Resolve(in)).
			To(HaveField("WorkspaceConfig.Secrets", And(ContainElements("sk-secret", "sk-secret:11434"), Not(ContainElement("llm.test")))))
	})

	It("lists the models when the chosen one is unknown", func() {
		in.Agent.Spec.Model = "typo"
		_, err := Resolve(in)
		Expect(err.Error()).To(And(ContainSubstring(`Agent "scout" is "typo"`), ContainSubstring("first, default, agents, sessions")))
	})
})
