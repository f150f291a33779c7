package engine

import (
	"time"

	"github.com/piloop/piloop/internal/sandbox"
)

// Turn is all that an engine needs to answer one prompt.
type Turn struct {
	// Session is the Session's id, which is safe as a file name.
	Session string
	WorkDir string
	// OwnDir is where an engine may write the instructions. It is WorkDir, unless WorkDir belongs to a parent.
	OwnDir string
	Prompt string
	Model  Model

	// System is the Agent's part of the system prompt, and Project is the work directory's part.
	System, Project string
	// Tools is an allow-list. Nil means the engine's defaults, and empty means none.
	Tools []string
	// Ask names the tools that wait for the user's decision on each call.
	Ask        []string
	Skills     []Skill
	MCPServers []MCPServer
	// NodeTools are offered whatever Tools says. Node.Tools adds the tools of the MCPServers.
	// Another process posts a call to NodeToolsURL, with the model's key.
	NodeTools    []NodeTool
	NodeToolsURL string
	// Node is set once the Turn runs.
	Node Node
	// Thinking is one of the model's levels.
	Thinking string

	// Sandbox is what the Turn's processes may reach. An engine adds the paths and variables that it needs itself.
	Sandbox sandbox.Spec
	// Secrets are kept out of diagnostics, like the model's key.
	Secrets []string

	// CleanupTimeout bounds the wait for the Turn's processes to end.
	CleanupTimeout time.Duration
}

// Skill is a directory with a SKILL.md.
type Skill struct{ Name, Description, Dir string }

// Policy says whether a tool's calls run, wait for the user, or are not offered. Empty means that they run.
type Policy string

// The policies that hold calls back.
const (
	AlwaysAsk  Policy = "always_ask"
	NeverAllow Policy = "never_allow"
)

// MCPServer has either a command or a URL.
type MCPServer struct {
	Name string

	Command string
	Args    []string
	Env     map[string]string

	URL     string
	Headers map[string]string

	// Policy applies to each tool that has no entry in Policies. Policies uses the server's own names for its tools.
	Policy   Policy
	Policies map[string]Policy
}
