package controllers_test

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

func largeFiles(count int) (list string) {
	for i := range count {
		list += fmt.Sprintf("{path: f%d, content: %s},", i, strings.Repeat("x", 256<<10))
	}
	return list
}

var _ = Describe("admission", func() {
	submit := func(kind, name, spec string) error {
		var object unstructured.Unstructured
		manifest := "{apiVersion: piloop.dev/v1alpha1, kind: " + kind + ", " +
			"metadata: {name: " + name + ", namespace: " + namespace + "}, spec: " + spec + "}"
		Expect(yaml.Unmarshal([]byte(manifest), &object.Object)).To(Succeed())
		return api.Create(ctx, &object, client.DryRunAll)
	}
	const models = `models: [{name: m, baseURL: "http://h"}]`

	DescribeTable("names the field and the remedy", func(kind, spec string, words ...string) {
		Expect(submit(kind, "default", spec)).To(MatchError(And(have.Words(words...), Not(ContainSubstring("sk-literal")))))
	},
		Entry("a docker sandbox", "Settings", `{sandbox: {provider: docker}, `+models+`}`, "spec.sandbox.provider",
			"pi_sandbox_provider_not_supported", "local"),
		Entry("a kubernetes sandbox", "Settings", `{sandbox: {provider: kubernetes}, `+models+`}`, "pi_sandbox_provider_not_supported"),
		Entry("a self-hosted sandbox", "Settings", `{sandbox: {provider: self-hosted}, `+models+`}`, "pi_sandbox_provider_not_supported"),
		Entry("a literal key", "Settings", `{models: [{name: m, baseURL: "http://h", apiKey: sk-literal}]}`, "spec.models[0].apiKey",
			"${MODEL_KEY}"),
		Entry("a key beside a placeholder", "Settings", `{models: [{name: m, baseURL: "http://h", apiKey: "${A}sk-literal"}]}`, "apiKey"),
		Entry("a password in the URL", "Settings", `{models: [{name: m, baseURL: "http://u:sk-literal@h"}]}`, "spec.models[0].baseURL",
			"apiKey"),
		Entry("a URL without a scheme", "Settings", `{models: [{name: m, baseURL: "localhost:11434"}]}`, "spec.models[0].baseURL",
			"http://"),
		Entry("an unknown default model", "Settings", `{defaultModel: x, `+models+`}`, "spec.defaultModel", "spec.models"),
		Entry("no model", "Settings", `{models: []}`, "spec.models", "at least 1"),
		Entry("an unknown engine", "Settings", `{loopEngine: {provider: other}, `+models+`}`, "spec.loopEngine.provider", `"pi"`),
		Entry("an unknown tool", "Agent", `{tools: [{name: Read}]}`, "spec.tools[0].name", `"read"`),
		Entry("a price as a number with a sign", "Settings", `{models: [{name: m, baseURL: "http://h", cost: {input: "$3", output: "1"}}]}`,
			"spec.models[0].cost.input", "5.00"),
		Entry("a relative path", "Settings", `{sandbox: {readPaths: [~/x]}, `+models+`}`, "spec.sandbox.readPaths[0]", "absolute"),
		Entry("a skill from two places", "Agent", `{skills: [{name: s, path: a, hostPath: /b}]}`, "spec.skills[0]", "exactly one"),
		Entry("an MCP server of both kinds", "Agent", `{mcpServers: [{name: s, command: a, url: "http://h"}]}`, "spec.mcpServers[0]",
			"either"),
		Entry("a credential in a repository's URL", "Session", `{workspace: {repositories: [{name: a, url: "https://sk-literal@h/a"}]}}`,
			"repositories[0].url", "secretName"),
		Entry("a URL that is a command", "Session", `{workspace: {repositories: [{name: a, url: "ext::sh"}]}}`, "repositories[0].url",
			"https://"),
		Entry("a ref that is an option", "Session", `{workspace: {repositories: [{name: a, url: "git@h:a", ref: "--x"}]}}`,
			"repositories[0].ref"),
		Entry("a file outside the workspace", "Session", `{workspace: {files: [{path: a/../../b}]}}`, "files[0].path", "relative"),
		Entry("a file that would be replaced", "Session", `{workspace: {files: [{path: AGENTS.md}]}}`, "files[0].path", "spec.system"),
		Entry("a fork with a workspace", "Session", `{forkFrom: {sessionName: s}, workspace: {setup: x}}`, "spec.workspace", "forkFrom"),
		Entry("variables that would reconfigure Pi", "Session",
			`{env: [{name: NODE_OPTIONS}, {name: NODE_ENV}, {name: PI_OFFLINE}, {name: LD_PRELOAD}, {name: https_proxy}]}`,
			"spec.env[0].name", "spec.env[2].name", "spec.env[3].name", "spec.env[4].name", "reconfigure"),
		Entry("a prompt that is too large to store", "Turn", `{sessionName: s, prompt: "`+strings.Repeat("<", 175_000)+`"}`, "spec.prompt",
			"six bytes"),
		Entry("a prompt of control characters", "Turn", `{sessionName: s, prompt: "`+strings.Repeat(`\x01`, 348_000)+`"}`, "six bytes"),
		Entry("a prompt of quotes and markup", "Turn", `{sessionName: s, prompt: '`+strings.Repeat(`""""&`, 100_000)+`'}`, "six bytes"),
		Entry("a prompt that kubectl cannot print", "Turn", `{sessionName: s, prompt: "a\x80"}`, "spec.prompt", "U+007F to U+009F"),
		Entry("files that are too large together", "Session", `{workspace: {files: [`+largeFiles(5)+`]}}`, "files", "1 MiB"),
		Entry("an impossible Agent", "Session", `{agentName: My Agent}`, "spec.agentName", "lower-case"),
		Entry("a fork of itself", "Session", `{forkFrom: {sessionName: default}}`, "spec.forkFrom.sessionName", "another Session"),
		Entry("an impossible Session", "Turn", `{sessionName: "", prompt: p}`, "spec.sessionName", "lower-case"),
		Entry("a blank prompt", "Turn", `{sessionName: s, prompt: " \n\t\u00a0\ufeff\u3000"}`, "spec.prompt", "blank"),
		Entry("a timeout in days", "Turn", `{sessionName: s, prompt: p, timeout: 1d}`, "spec.timeout", "1h30m"),
		Entry("a timeout of zero", "Turn", `{sessionName: s, prompt: p, startTimeout: 0s}`, "spec.startTimeout", "positive"),
		Entry("a timeout that overflows", "Turn", `{sessionName: s, prompt: p, timeout: 999999h999999h999999h}`, "spec.timeout"),
	)

	It("takes only the name default for Settings", func() {
		Expect(submit("Settings", "mine", `{`+models+`}`)).To(MatchError(ContainSubstring("set metadata.name to default")))
	})

	It("takes a prompt at the limit, and refuses one byte more without echoing it", func() {
		prompt := strings.Repeat("é", v1alpha1.MaxPromptBytes/2)
		Expect(api.Create(ctx, rig.NewTurn(aSession("s"), prompt))).To(Succeed())
		err := api.Create(ctx, rig.NewTurn(aSession("s"), prompt+"x"))
		Expect(len(err.Error())).To(BeNumerically("<", 500))
		Expect(err).To(MatchError(have.Words("spec.prompt", "512 KiB")))
	})

	It("keeps a Turn's prompt and Session, and its cancellation", func() {
		turn := create(rig.NewTurn(aSession("s"), "p"))
		Expect(patch(turn, `{"spec":{"prompt":"other"}}`)).To(MatchError(have.Words("spec.prompt", "cannot change")))
		Expect(patch(turn, `{"spec":{"sessionName":"other"}}`)).To(MatchError(have.Words("spec.sessionName", "cannot change")))
		Expect(patch(turn, `{"spec":{"cancel":true}}`)).To(Succeed())
		for _, back := range []string{"false", "null"} {
			Expect(patch(turn, `{"spec":{"cancel":`+back+`}}`)).To(MatchError(ContainSubstring("cannot be taken back")))
		}
	})

	It("fills in defaults, and shows a new object as in progress", func() {
		settings, session := create(aSettings()), create(aSession("s"))
		turn := create(rig.NewTurn(session, "p"))
		Expect(settings.Spec).To(And(HaveField("LoopEngine.Provider", "pi"), HaveField("Sandbox.Provider", "local")))
		Expect(settings.Spec.Models[0]).To(HaveField("Retries", HaveValue(BeEquivalentTo(3))))
		Expect([]string{turn.Spec.Timeout.String(), turn.Spec.StartTimeout.String()}).
			To(HaveExactElements(ContainSubstring("30m"), ContainSubstring("24h")))
		Expect([]any{settings, session, turn}).To(HaveEach(have.KStatus(kstatus.InProgressStatus)))
	})

	It("tells an empty list of tools from none", func() {
		Expect(create(anAgent("none", []v1alpha1.Tool{}...)).Spec.Tools).To(And(BeEmpty(), Not(BeNil())))
		Expect(create(anAgent("unset")).Spec.Tools).To(BeNil())
	})
})
