package e2e

import (
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// withKeyOf returns a machine that has nothing but a vendor's key and a gateway's address.
func withKeyOf(vendor string) *rig.Host {
	gateway := model.URL()
	if vendor == "ANTHROPIC" {
		gateway = strings.TrimSuffix(gateway, "/v1")
	}
	return newHost(vendor+"_API_KEY="+dummyKey, vendor+"_BASE_URL="+gateway)
}

const failingCheckout = `unset KUBECONFIG; mkdir -p ~/.local/bin; ln -s $PILOOP ~/.local/bin; PATH=~/.local/bin:$PATH
git init -q ~/your/checkout; cd ~/your/checkout
printf 'def add(a, b):\n    return a - b\n' >calc.py
printf 'test:\n\tpython3 -Bc "import calc; assert calc.add(2, 3) == 5"\n' >Makefile
git add .; git commit -qm first
dashboard() { :; }
`

// followReadme fixes a failing test with the README's commands, and checks that the cost is shown.
func followReadme(vendor, id string) {
	model.On("Fix the failing test.", thinking(scripted.Bash("make test")),
		thinking(scripted.Use("read", object{"path": "checkout/calc.py"})),
		thinking(scripted.Use("edit", object{"path": "checkout/calc.py", "edits": []object{{"oldText": "a - b", "newText": "a + b"}}})),
		scripted.Say("Fixed."))
	before := len(model.AllRequests())
	commands := asScript("README.md", "piloop run --repo", "piloop run --engine "+engine+" --repo")
	screen := inTerminal(shellOn(withKeyOf(vendor), failingCheckout+commands+"make test")).finish()

	Expect(screen).To(MatchRegexp(`completed · 4 requests .* · \$0\.\d*[1-9]`))
	Expect(screen).To(MatchRegexp(`Succeeded +completed +\d+ +\d+ +0\.\d*[1-9]`), "in kubectl's table")
	Expect(model.AllRequests()[before:]).To(HaveEach(And(HaveField("Model", id), HaveField("Key", dummyKey), HaveField("Refusal", ""))))
}

var _ = It("a user who has only a key of Anthropic fixes a failing test with Pi, and sees the cost", func() {
	followReadme("ANTHROPIC", "claude-sonnet-5-5")
})

var _ = onBuiltin("a user who has only a key", func() {
	It("of OpenAI fixes a failing test, and sees the cost", func() { followReadme("OPENAI", "gpt-6.2-sol") })

	It("sets the thinking level and the window with flags, and doctor tells where each value comes from", func() {
		host := withKeyOf("ANTHROPIC")
		prompt := script()
		succeeds(host.Command("run", "--engine", engine, "--model", "anthropic/claude-opus-5-5",
			"--thinking", "xhigh", "--context-window", "200000", prompt))
		request := model.Requests(prompt)[0]
		Expect([]string{request.Model, settingsOf(request)["effort in force"]}).To(Equal([]string{"claude-opus-5-5", "xhigh"}))
		Expect(gjson.Get(request.Body, "max_tokens").Int()).To(BeEquivalentTo(128_000))

		model.On(doctorPrompt, scripted.Use("ls", object{}), scripted.Say("ok"), scripted.Use("ls", object{}), scripted.Say("ok"))
		Expect(strings.Join(strings.Fields(succeeds(host.Command("doctor"))), " ")).To(have.Words(
			"baseURL (environment) ${ANTHROPIC_BASE_URL}", "contextWindow (settings) 200000",
			"maxTokens (catalogue) 128000", "cost (catalogue) input $"))
		Expect(fails(host.Command("run", "--thinking", "hard", prompt))).To(have.Words("--thinking", "xhigh"))
	})

	It("runs imported agents that name a Claude by its family", func() {
		c := up(withKeyOf("ANTHROPIC"), "--engine", engine)
		succeeds(c.Command("run", "--model", "haiku", script()))
		for family, id := range map[string]string{"sonnet": "claude-sonnet-5-5", "haiku": "claude-haiku-", "opus": "claude-sonnet-5-5"} {
			file := filepath.Join(c.Home, family+".md")
			prompt := script()
			write(file, "---\nname: "+family+"\ndescription: Helps.\nmodel: "+family+"\n---\nHelp.\n")
			c.apply(succeeds(c.Command("import", file)))
			succeeds(c.Command("run", "--agent", family, prompt))
			Expect(model.Requests(prompt)).To(HaveExactElements(HaveField("Model", HavePrefix(id))))
		}
	})
})

var _ = onBuiltin("Settings", func() {
	It("show the values in force for each model, and the catalogue's prices count", func() {
		Eventually(shared.kubectl).WithArguments("get", "settings/default", "-o", `jsonpath={.status.models[?(@.name=="claude")].values}`).
			Should(have.Words(
				`{"name":"contextWindow","source":"catalogue","value":"1000000"}`,
				`{"name":"baseURL","source":"settings","value":"${MODEL_ROOT}/api.anthropic.com"}`))
		turn := shared.run(shared.sessionWith(v1alpha1.SessionSpec{Model: "claude"}), thinkingPrompt())
		Expect(turn).To(have.Succeeded())
		Expect(string(turn.Status.Usage.CostUSD)).To(MatchRegexp(`^0\.\d*[1-9]`))
	})
})
