package agentfile

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"

	"github.com/piloop/piloop/api/v1alpha1"
)

func read(content string) (Agent, error) {
	return Read("agents/From File.md", strings.NewReader(content))
}

func tools(names ...string) []v1alpha1.Tool {
	all := []v1alpha1.Tool{}
	for _, name := range names {
		all = append(all, v1alpha1.Tool{Name: name})
	}
	return all
}

var _ = Describe("an agent file", func() {
	const clean = "---\nname: scout\ndescription: Finds café code.\ntools: read, find\n---\n\nLook.\n\n---\nReport.\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)

	DescribeTable("comes to the same Agent", func(content string) {
		Expect(read(content)).To(Equal(Agent{Name: "scout", Spec: v1alpha1.AgentSpec{
			Description: "Finds café code.", System: "Look.\n\n---\nReport.", Tools: tools("read", "find"),
		}}))
	},
		Entry("as Pi writes it", clean),
		Entry("with a byte-order mark and CRLF", "\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")),
		Entry("in UTF-16", wide),
		Entry("after a blank line, with spaces at the ends of its fences", "\n"+strings.Replace(clean, "---\n", "--- \n", 2)),
		Entry("with Claude Code's names and its default model", strings.Replace(clean, "read, find", "Read,Glob, Read\nmodel: inherit", 1)),
		Entry("with a list", strings.Replace(clean, "read, find", "\n  - Read\n  - find", 1)),
		Entry("with a list on one line", strings.Replace(clean, "read, find", `["Read", Glob]`, 1)),
		Entry("with no space after a colon, and a capital", strings.Replace(clean, "tools: ", "Tools:", 1)),
	)

	It("may have a description that is not YAML", func() {
		const description = "Use it when: tests fail. Examples:\nuser: \"Fix #12\"\n<example>Context: none</example>"
		const otherFields = "\nmodel: sonnet\ncolor: red\nhooks:\n  Stop: []"
		Expect(read("---\nname: Test Fixer\ndescription: " + description + otherFields + "\n---\nFix.")).To(And(
			HaveField("Name", "test-fixer"),
			HaveField("Spec", v1alpha1.AgentSpec{Description: description, Model: "sonnet", System: "Fix."}),
			HaveField("Notes", HaveExactElements(
				ContainSubstring("test-fixer"), ContainSubstring("with sonnet in its id"), "not carried over: color, hooks"))))
		Expect(read("---\ndescription: Fixes issue #12 first.\n---\n")).
			To(And(HaveField("Name", "from-file"), HaveField("Spec.Description", "Fixes issue #12 first.")))
	})

	DescribeTable("never gets more tools than it had", func(fields string, want []v1alpha1.Tool, notes ...any) {
		Expect(read("---\nname: a\n" + fields + "\n---\n")).
			To(And(HaveField("Spec.Tools", Equal(want)), HaveField("Notes", HaveExactElements(notes...))))
	},
		Entry("the defaults", "tools:", []v1alpha1.Tool(nil)),
		Entry("none", "tools: []", tools()),
		Entry("none that exists here", "tools: WebFetch, mcp__jira__search", tools(), ContainSubstring("WebFetch, mcp__jira__search")),
		Entry("a limited shell", "tools: Read, Bash(git diff:*, git log:*)",
			tools("read"), ContainSubstring("Bash(git diff:*, git log:*)")),
		Entry("all but some", "disallowedTools: Write, Edit, Bash(rm:*)",
			tools("read", "grep", "find", "ls"), HaveSuffix("bash, edit, write")),
		Entry("a planner", "tools: '*'\npermissionMode: plan", tools("read", "grep", "find", "ls"), HaveSuffix("bash, edit, write")),
		Entry("switches", "tools: {read: true, bash: false}", tools("read")),
		Entry("switches that only forbid", "tools: {write: false, edit: false}",
			tools("read", "bash", "grep", "find", "ls"), HaveSuffix("edit, write")),
		Entry("a limit after a space", "tools: Read, Bash (git diff:*)", tools("read"), ContainSubstring("Bash (git diff:*)")),
		Entry("a limit that is not closed", "tools: Read, Bash(git diff", tools("read"), ContainSubstring("Bash(git diff")),
		Entry("a rule within a description", "description: |\n  One.\n  ---\n  Two.\ntools: Read", tools("read")),
		Entry("delegation to anyone", "tools: Task", tools(), ContainSubstring("spec.subagents")),
	)

	It("keeps the agents that it may delegate to", func() {
		Expect(read("---\ntools: Agent(scout, Test_Fixer), Read\n---\n")).
			To(HaveField("Spec.Subagents", []v1alpha1.ObjectName{"scout", "test-fixer"}))
		Expect(read("---\ntools: Agent(a, b)\ndisallowedTools: Agent(b)\n---\n")).
			To(HaveField("Spec.Subagents", []v1alpha1.ObjectName{"a"}))
	})

	It("takes text as it is written", func() {
		Expect(read("---\nname: 007\ndescription: no\n---\n")).To(And(HaveField("Name", "007"), HaveField("Spec.Description", "no")))
		Expect(read("---\ndescription: Fixes bug # 12 and more\n---\n")).To(HaveField("Spec.Description", "Fixes bug # 12 and more"))
	})

	DescribeTable("is refused with its cause", func(content, cause string) {
		Expect(read(content)).Error().To(MatchError(ContainSubstring(cause)))
	},
		Entry(nil, "# Scout\n---\nname: a\n---\n", "does not begin with frontmatter"),
		Entry(nil, "---\nname: a\n", "does not begin with frontmatter"),
		Entry(nil, "---\nname: caf\xe9\n---\n", "not UTF-8"),
		Entry(nil, "---\nname: 調査\n---\n", "makes no name"),
		Entry(nil, "---\ntools: read\ntools: bash\n---\n", "twice"),
		Entry(nil, "---\nTools: whatever it needs\ntools: read\n---\n", "twice"),
		Entry("a long body", "---\nname: a\n---\n"+strings.Repeat("x", maxSystem+1), "262,144"),
	)
})
