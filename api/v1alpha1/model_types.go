package v1alpha1

import "k8s.io/apimachinery/pkg/runtime"

// ThinkingLevel is how much a model thinks before it answers.
// +kubebuilder:validation:Enum="off";minimal;low;medium;high;xhigh;max
type ThinkingLevel string

// InputKind is something that a model can read.
// +kubebuilder:validation:Enum=text;image
type InputKind string

// The values of InputKind.
const (
	InputText  InputKind = "text"
	InputImage InputKind = "image"
)

// Prices are in US dollars for a million tokens.
type Prices struct {
	// input is the price of tokens that the model reads.
	// +required
	Input USD `json:"input"`

	// output is the price of tokens that it writes.
	// +required
	Output USD `json:"output"`

	// cacheRead is the price of tokens from the prompt cache. Unset means that of input.
	// +optional
	CacheRead USD `json:"cacheRead,omitempty"`

	// cacheWrite is the price of tokens that go into it. Unset means that of input.
	// +optional
	CacheWrite USD `json:"cacheWrite,omitempty"`
}

// The rules against secrets are on the whole model, because a rule on a field would echo its value.

// Model is one model at one endpoint. The catalogue fills in whatever is unset, and the status of
// Settings shows the result.
//
// +kubebuilder:validation:XValidation:rule="!has(self.apiKey) || self.apiKey.matches('^[$][{][A-Za-z_][A-Za-z0-9_]*[}]$')",fieldPath=".apiKey",message="must be a placeholder such as ${MODEL_KEY}, never the key itself; export that variable where piloop starts, use apiKeySecretRef, or leave apiKey out for a keyless server"
// +kubebuilder:validation:XValidation:rule="!has(self.baseURL) || !self.baseURL.matches('^https?://[^/]*@')",fieldPath=".baseURL",message="must not hold a user or a password; give the credential through apiKey"
// +kubebuilder:validation:XValidation:rule="!has(self.apiKey) || !has(self.apiKeySecretRef)",fieldPath=".apiKeySecretRef",message="cannot be given together with apiKey"
// +kubebuilder:validation:XValidation:rule="!has(self.maxTokens) || !has(self.contextWindow) || self.maxTokens <= self.contextWindow",fieldPath=".maxTokens",message="must not exceed contextWindow"
type Model struct {
	// name is what an Agent or a Session selects.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[!-~]+$')`,message="must be one word of visible ASCII characters, such as main or qwen3:8b"
	// +required
	Name string `json:"name"`

	// id is sent to the provider verbatim. Unset means name. With no baseURL it can be provider/id.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule=`self.matches('^[!-~]([ -~]*[!-~])?$')`,message="must be the provider's name for the model, in ASCII, with no space around it"
	// +optional
	ID string `json:"id,omitempty"`

	// api is the protocol that the endpoint speaks. Unset means openai-completions beside a baseURL, and
	// else the catalogue's.
	// +kubebuilder:validation:Enum=openai-completions;openai-responses;anthropic-messages;google-generative-ai
	// +optional
	API string `json:"api,omitempty"`

	// baseURL is the endpoint, such as http://localhost:11434/v1. Each ${VAR} in it is resolved
	// from the node agent's environment, for each Turn. Unset means the catalogue's provider for id.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(https?://|[$][{])[^[:space:]]+$')`,message="must be a URL that starts with http:// or https://, or a placeholder such as ${MODEL_URL}"
	// +optional
	BaseURL string `json:"baseURL,omitempty"`

	// apiKey is a ${VAR} placeholder, resolved from the node agent's environment for each Turn.
	// Unset means no key beside a baseURL, and else the provider's usual variable.
	// +kubebuilder:validation:MaxLength=1024
	// +optional
	APIKey string `json:"apiKey,omitempty"`

	// apiKeySecretRef takes the key from a Secret in the namespace piloop-system, in place of apiKey.
	// +optional
	APIKeySecretRef *SecretKeyRef `json:"apiKeySecretRef,omitempty"`

	// headers are added to each request by the relay, out of the agent's sight. Each ${VAR} in a
	// value is resolved like apiKey.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	Headers map[string]string `json:"headers,omitempty"`

	// cost has the model's prices. Where the catalogue has none either, no cost is shown, and none can be capped.
	// +optional
	Cost *Prices `json:"cost,omitempty"`

	// contextWindow is how many tokens the model can read. The conversation is compacted as it
	// nears this size. Unset means the catalogue's, else what the endpoint reports, else 128000.
	// +kubebuilder:validation:Minimum=8192
	// +optional
	ContextWindow int64 `json:"contextWindow,omitempty"`

	// maxTokens bounds the output of one model request. Unset means the catalogue's, else 16384.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxTokens int64 `json:"maxTokens,omitempty"`

	// reasoning says that the model can think before it answers. Unset means the catalogue's, else false.
	// +optional
	Reasoning *bool `json:"reasoning,omitempty"`

	// thinkingLevels are those that the model takes. Any other is rounded up to one of them, or else down.
	// Unset means the catalogue's, else off to high.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +optional
	ThinkingLevels []ThinkingLevel `json:"thinkingLevels,omitempty"`

	// input lists what the model can read. Unset means the catalogue's, else text.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +optional
	Input []InputKind `json:"input,omitempty"`

	// compat overrides what is known of the endpoint's dialect, under Pi's names, as in {supportsStore: false}.
	// +kubebuilder:validation:Type=object
	// +optional
	Compat *runtime.RawExtension `json:"compat,omitempty"`

	// maxConcurrent is how many requests each node has in flight. Others queue. Unset means no limit.
	// +kubebuilder:validation:Minimum=1
	// +optional
	MaxConcurrent int32 `json:"maxConcurrent,omitempty"`

	// retries is how often a request is repeated after a temporary failure, such as a 503 or an empty answer.
	// The wait starts at a second and doubles. A rate limit is waited out, whatever this says.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=20
	// +kubebuilder:default=3
	// +optional
	Retries *int32 `json:"retries,omitempty"`
}

// ModelStatus has the values in force for a model.
type ModelStatus struct {
	// name is that of the entry in spec.models.
	Name string `json:"name"`

	// values are named like the fields of that entry.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=96
	// +optional
	Values []ModelValue `json:"values,omitempty"`
}

// ModelValue is one value in force.
type ModelValue struct {
	// name is the field, such as contextWindow or compat.supportsStore.
	Name string `json:"name"`

	// value is the value as text. A placeholder is not resolved.
	Value string `json:"value"`

	// source is where it comes from: settings, environment, endpoint, catalogue or default.
	Source string `json:"source"`
}
