package e2e

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// notRun begin the lines of the manual that these specs leave out.
var notRun = []string{
	"make ",                     // .ci/run does.
	"export ANTHROPIC_API_KEY=", // Only the scripted model is called.
	"docker build",
	"kubectl delete sessions,turns", "kubectl delete -k", // The spec of the uninstall does.
	"kubectl delete apiservice", "kubectl wait --for=delete", // They need a controller manager.
}

// readerSetup gives a shell what the reader of any page would have: piloop, and a checkout with a failing test.
const readerSetup = `mkdir -p ~/.local/bin ~/your; ln -s $PILOOP ~/.local/bin; PATH=~/.local/bin:$PATH
git init -q ~/your/checkout; cd ~/your/checkout
printf 'test:\n\ttest -f fixed\n' >Makefile; git add .; git commit -qm first
ln -s "$CHECKOUT/config" ~/config
dashboard() { read -r link < <(exec piloop dashboard --no-open "$@"); kill $!; }
`

var (
	codeBlock = regexp.MustCompile("(?ms)^```(sh|yaml)\n(.*?)^```")
	address   = regexp.MustCompile(`https?://[^/\s]+`)
)

func pages() []string {
	return rig.Lines(sh(rig.Root(), "ls *.md; find docs -name '*.md'"))
}

// asScript runs the page's commands and applies its samples, in order. No address but the model's is left in it.
func asScript(page string, replacements ...string) (script string) {
	for _, block := range codeBlock.FindAllStringSubmatch(read(rig.Root(), page), -1) {
		if block[1] == "yaml" {
			script += fmt.Sprintf("cat >~/sample.yaml <<'EOF'\n%sEOF\nkubectl apply -f ~/sample.yaml\n", block[2])
			continue
		}
		for line := range strings.Lines(block[2]) {
			if !slices.ContainsFunc(notRun, func(start string) bool { return strings.HasPrefix(line, start) }) {
				script += line
			}
		}
	}
	script = address.ReplaceAllString(script, strings.TrimSuffix(model.URL(), "/v1"))
	return strings.NewReplacer(append(replacements, "piloop dashboard", "dashboard")...).Replace(script)
}

func follow(c *cluster, script string) {
	GinkgoHelper()
	model.On("Fix the failing test.", scripted.Bash("touch fixed checkout/fixed"), scripted.Say("Fixed."))
	model.On("Deploy.", scripted.Bash("true"), scripted.Bash("true"), scripted.Bash("true"), scripted.Say("Deployed."))
	model.On(doctorPrompt, scripted.Use("ls", object{}), scripted.Say("ok"))
	command := shellOn(c.Host, readerSetup+"set -x\n"+script)
	command.Env = append(command.Env, "CHECKOUT="+rig.Root())
	run := finish(start(command))
	Expect(run.ExitCode()).To(BeZero(), stderr(run))
	Expect(stderr(run)).NotTo(ContainSubstring("The server does not have"))
}

// pageSetup has the commands that a page takes for granted, and what its reader would write in place of its examples.
type pageSetup struct {
	first        string
	replacements []string
}

func pagesToFollow() map[string]pageSetup {
	return map[string]pageSetup{
		"README.md":               {},
		"docs/getting-started.md": {replacements: []string{"haiku.yaml", "~/sample.yaml"}},
		"docs/dashboard.md":       {},
		"docs/models.md":          {},
		"docs/kinds/settings.md":  {},
		"docs/kinds/ledger.md":    {},
		"docs/kinds/agent.md":     {},
		"docs/kinds/session.md":   {},
		"docs/kinds/nodeagent.md": {first: "kubectl wait --for=condition=Ready settings/default"},
		"docs/kinds/turn.md": {
			first: "kubectl apply -f - <<'EOF'\n" + manifest("Session", "demo", object{}) +
				manifest("Turn", "plan", object{"sessionName": "demo", "prompt": "Plan."}) + "EOF",
			replacements: []string{"go test ./...", "test -f fixed", "{.status.output}'", "{.status.output}' | grep 'Succeeded: Fixed.'"},
		},
		"docs/commands.md": {first: "echo Tidy up. >task.md"},
		"docs/events.md":   {first: "piloop run --session demo Hello."},
		"docs/repositories.md": {
			first:        "echo dummy | tee token.txt deploy_key known_hosts",
			replacements: []string{"go test ./...", "make test", "url: http:", "url: https:"},
		},
		"docs/teams.md": {
			first: `mkdir -p .claude/agents ~/.pi/agent/agents
			printf -- '---\nname: %s\ndescription: Helps.\n---\nHelp.\n' worker >.claude/agents/worker.md
			sed s/worker/scout/ .claude/agents/worker.md >~/.pi/agent/agents/scout.md`,
		},
		"docs/builtin.md": {
			first: "next_call() {\nkubectl apply -f - >&2 <<'EOF'\n" + manifest("Session", "deploy", object{"agentName": "careful"}) +
				manifest("Turn", "deploy", object{"sessionName": "deploy", "prompt": "Deploy."}) + `EOF
			until kubectl get turn/deploy -o jsonpath='{.status.approval.toolUseID} {.spec.decision.toolUseID}' |
				awk -F '[ ]' '$1 && $1 != $2 {print $1}' | grep .; do test -e $KUBECONFIG || exit; done
			}`,
			replacements: []string{`"sevt_4NC7Q2XKJ5"`, `"'$(next_call)'"`, "sevt_4NC7Q2XKJ5", "$(next_call)"},
		},
		"docs/monitoring.md": {first: "cd; kubectl create namespace argocd; kubectl -n argocd create configmap argocd-cm"},
	}
}

const operationsPage = "docs/operations.md"

func followOperationsPage(c *cluster) {
	GinkgoHelper()
	commands := asScript(operationsPage, "NAMESPACE", "default", "NODE", c.real.Nodes[0].Node)
	follow(c, "cd; mkdir -p .kube; cp $KUBECONFIG .kube/config\n"+commands)
}

var _ = Describe("the manual", func() {
	runnablePages := pagesToFollow()
	for _, page := range slices.Sorted(maps.Keys(runnablePages)) {
		It("can be followed in "+page, func() {
			c := up(newHost(append(modelVariables(), "MY_KEY="+dummyKey)...), modelFlags()...)
			follow(c, runnablePages[page].first+"\n"+asScript(page, runnablePages[page].replacements...))
		})
	}

	It("has no other page with commands or samples", func() {
		others := slices.DeleteFunc(pages(), func(page string) bool { return !codeBlock.MatchString(read(rig.Root(), page)) })
		Expect(others).To(ConsistOf(append(slices.Collect(maps.Keys(runnablePages)), operationsPage)))
	})

	It("links only to pages and headings that exist, and names only files that do", func() {
		link := regexp.MustCompile(`\]\(([^)#]*)(#[^)]*)?\)`)
		file := regexp.MustCompile("`((?:api|config|controllers|internal|pkg|test)/[\\w./-]+)`")
		for _, page := range pages() {
			text := read(rig.Root(), page)
			for _, match := range link.FindAllStringSubmatch(text, -1) {
				target := page
				if match[1] != "" {
					target = path.Join(path.Dir(page), match[1])
				}
				Expect(anchors(read(rig.Root(), target))).To(ContainElement(match[2]), "%s has %s", page, match[0])
			}
			for _, match := range file.FindAllStringSubmatch(text, -1) {
				Expect(os.Stat(filepath.Join(rig.Root(), match[1]))).NotTo(BeNil(), page)
			}
		}
	})
})

// anchors include the empty one, of the page's top.
func anchors(page string) []string {
	all := []string{""}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		all = append(all, "#"+strings.ReplaceAll(strings.ToLower(heading[1]), " ", "-"))
	}
	return all
}
