package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Permission policies of a tool.
const (
	PolicyAlwaysAllow = "always_allow"
	PolicyAlwaysAsk   = "always_ask"
	PolicyNeverAllow  = "never_allow"
)

// Agent is a reusable role: a model, instructions and tools. Sessions refer to it by name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pag,categories=piloop
// +kubebuilder:selectablefield:JSONPath=`.spec.model`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.spec.model`
// +kubebuilder:printcolumn:name="Description",type=string,JSONPath=`.spec.description`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Agent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the role. Every field can change, and a change applies from the next Turn.
	// +kubebuilder:default={}
	// +optional
	Spec AgentSpec `json:"spec,omitzero"`
}

// AgentSpec is a role.
type AgentSpec struct {
	// description says what the role is for. Only the model of an Agent that can delegate to this one sees it.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Description string `json:"description,omitempty"`

	// model names an entry in the models of Settings. Unset means the default model or, as a subagent,
	// that of its parent. So do sonnet, opus and haiku, unless an entry's id has that word.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Model string `json:"model,omitempty"`

	// system is added to the engine's own system prompt.
	// +kubebuilder:validation:MaxLength=262144
	// +optional
	System string `json:"system,omitempty"`

	// tools is an allow-list. Unset means read, bash, edit and write; an empty list means none.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Tools []Tool `json:"tools,omitzero"`

	// skills are shown to the model by name and description, and read when it needs them.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Skills []Skill `json:"skills,omitempty"`

	// mcpServers add their tools, whatever the list of tools says.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	MCPServers []MCPServer `json:"mcpServers,omitempty"`

	// subagents names the Agents, in this namespace, that this one can give tasks to with the tool subagent.
	// Unset means that it has no such tool. As a subagent itself it has none either.
	// +listType=set
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Subagents []ObjectName `json:"subagents,omitempty"`

	// thinking is how much the model thinks. Any level but off needs a model with reasoning.
	// Unset means medium for such a model.
	// +optional
	Thinking ThinkingLevel `json:"thinking,omitempty"`
}

// Skill is a directory with a SKILL.md, whose frontmatter has a description.
//
// +kubebuilder:validation:XValidation:rule="[has(self.configMapName), has(self.path), has(self.hostPath)].exists_one(set, set)",message="set exactly one of configMapName, path and hostPath"
type Skill struct {
	// name is unique among the Agent's skills.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[a-z0-9]+(-[a-z0-9]+)*$`
	// +required
	Name string `json:"name"`

	// configMapName names a ConfigMap in this namespace, whose keys become the skill's files.
	// +optional
	ConfigMapName ObjectName `json:"configMapName,omitempty"`

	// path is the skill's directory below the work directory, such as app/.agents/skills/review.
	// +optional
	Path RelativePath `json:"path,omitempty"`

	// hostPath is the skill's directory on the node, under sandbox.hostPathRoots in Settings.
	// +optional
	HostPath AbsolutePath `json:"hostPath,omitempty"`
}

// MCPServer is a server of the Model Context Protocol.
//
// +kubebuilder:validation:XValidation:rule="has(self.command) ? !has(self.url) && !has(self.headers) : has(self.url) && !has(self.args) && !has(self.env)",message="set either command, with args and env, or url, with headers"
type MCPServer struct {
	// name is part of the name of each of its tools: mcp__NAME__TOOL.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Pattern=`^[a-z0-9]+(-[a-z0-9]+)*$`
	// +required
	Name string `json:"name"`

	// command is a program that speaks on stdio. It runs confined, like the agent's tools.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	Command string `json:"command,omitempty"`

	// args are the command's arguments. No shell sees them.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Args []string `json:"args,omitempty"`

	// env is added to the command's environment.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Env []NamedValue `json:"env,omitempty"`

	// url is a server that speaks streamable HTTP.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^\s/@]+(/\S*)?$`
	// +optional
	URL string `json:"url,omitempty"`

	// headers are sent to the url.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Headers []NamedValue `json:"headers,omitempty"`

	// permissionPolicy holds for each of the server's tools that has none in tools. Unset means always_allow.
	// Pi refuses an Agent with any other.
	// +kubebuilder:validation:Enum=always_allow;always_ask;never_allow
	// +optional
	PermissionPolicy string `json:"permissionPolicy,omitempty"`

	// tools gives single tools a policy of their own.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=128
	// +optional
	Tools []MCPTool `json:"tools,omitempty"`
}

// MCPTool is the policy for one tool of an MCP server.
type MCPTool struct {
	// name is the server's own name for it, without mcp__NAME__. A name that the server lacks fails the Turn.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=128
	// +required
	Name string `json:"name"`

	// permissionPolicy is as for the Agent's own tools.
	// +kubebuilder:validation:Enum=always_allow;always_ask;never_allow
	// +required
	PermissionPolicy string `json:"permissionPolicy"`
}

// Tool offers one tool to the model.
type Tool struct {
	// name is the tool. With Pi, grep needs rg on the node's PATH and find needs fd.
	// +kubebuilder:validation:Enum=read;bash;edit;write;grep;find;ls
	// +required
	Name string `json:"name"`

	// permissionPolicy says whether each call waits for approval (always_ask), or the tool is not
	// offered (never_allow). Pi refuses an Agent with any policy but always_allow.
	// +kubebuilder:validation:Enum=always_allow;always_ask;never_allow
	// +kubebuilder:default=always_allow
	// +optional
	PermissionPolicy string `json:"permissionPolicy,omitempty"`

	// enabled set to false keeps the tool from being offered. Pi refuses such an Agent: leave the tool out.
	// +kubebuilder:default=true
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
}

// AgentList is a list of Agents.
//
// +kubebuilder:object:root=true
type AgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Agent `json:"items"`
}
