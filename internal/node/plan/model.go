package plan

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/ptr"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

// value drops the line break with which a value that was read from a file often ends.
func (s Sources) value(variable string) string { return strings.TrimSpace(s.Getenv(variable)) }

// Unset lists the variables that a model needs and that have no value.
func (s Sources) Unset(declared v1alpha1.Model) []string {
	model, _ := models.Locate(declared, s.Getenv) // Without an endpoint it needs only its own.
	needed := models.VariablesIn(append([]string{model.BaseURL, model.APIKey}, slices.Sorted(maps.Values(model.Headers))...)...)
	return slices.DeleteFunc(needed, func(name string) bool { return s.value(name) != "" })
}

// hostSecrets returns what the placeholders of all models hide: keys, headers, and what follows the
// host in a URL.
func (s Sources) hostSecrets(all []v1alpha1.Model) (secrets []string) {
	for _, declared := range all {
		model, _ := models.Locate(declared, s.Getenv) // Without an endpoint it has only its own.
		_, afterHost, _ := strings.Cut(strings.Replace(model.BaseURL, "://", "", 1), "/")
		for _, name := range models.VariablesIn(append(slices.Collect(maps.Values(model.Headers)), model.APIKey, afterHost)...) {
			secrets = append(secrets, s.value(name))
		}
	}
	return secrets
}

// ResolveModel resolves a model's placeholders and its Secret, and adds what is known of it. Its errors never show a secret.
func ResolveModel(declared v1alpha1.Model, sources Sources) (models.Facts, *engine.Error) {
	located, err := models.Locate(declared, sources.Getenv)
	if err != nil {
		return models.Facts{}, errModel(declared.Name, "%v", err)
	}
	model, problem := sources.expand(located)
	if problem != nil {
		return models.Facts{}, problem
	}

	told, goodEnough := models.EndpointInfo{}, true
	if !models.InCatalogue(model) {
		told, goodEnough = sources.Told(model)
	}
	facts, err := models.FactsOf(model, declared, located, told)
	switch {
	case err != nil:
		return models.Facts{}, errModel(declared.Name, "%v", err)
	case !goodEnough:
		return facts, engine.Errorf(reason.WaitingForNode, "The node is asking the endpoint of model %q for its context window.", declared.Name)
	case facts.ContextWindow < models.MinContextWindow:
		return facts, errModel(declared.Name, "its context window has %d tokens, and an agent needs at least %d. "+
			"Start its server with more, as with OLLAMA_CONTEXT_LENGTH=32768 or llama-server -c 32768", facts.ContextWindow, models.MinContextWindow)
	}
	return facts, nil
}

// expand returns where the model's requests go, and with what credentials.
func (s Sources) expand(located v1alpha1.Model) (engine.Model, *engine.Error) {
	model := engine.Model{
		Name: located.Name, ID: located.ID, API: located.API,
		BaseURL: models.Expand(located.BaseURL, s.value), APIKey: models.Expand(located.APIKey, s.value), Headers: map[string]string{},
		Retries: int(ptr.Deref(located.Retries, 0)), MaxConcurrent: int(located.MaxConcurrent),
	}
	if ref := located.APIKeySecretRef; ref != nil {
		system := resolver{Sources: s, namespace: v1alpha1.SystemNamespace}
		if model.APIKey = strings.TrimSpace(system.secret(*ref)); system.problem != nil {
			return model, system.problem
		}
	}
	var badHeader string
	for _, name := range slices.Sorted(maps.Keys(located.Headers)) {
		model.Headers[name] = models.Expand(located.Headers[name], s.value)
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(model.Headers[name]) {
			badHeader = name
		}
	}

	switch unset := s.Unset(located); {
	case len(unset) > 0:
		return model, errModel(model.Name, "the node agent's environment has no value for ${%s}. Export it where piloop starts, and restart piloop",
			strings.Join(unset, "}, ${"))
	case !isEndpoint(model.BaseURL):
		return model, errModel(model.Name, "baseURL %s does not come to a URL such as https://host/v1, with no password in it. Correct it", located.BaseURL)
	case strings.ContainsFunc(model.APIKey, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }):
		return model, errModel(model.Name, "its key holds a line break or a character outside ASCII. Copy the key again")
	case badHeader != "":
		return model, errModel(model.Name, "the header %q has a name or a value that HTTP does not allow. Correct it", badHeader)
	}
	return model, nil
}

func errModel(name, format string, args ...any) *engine.Error {
	return engine.Errorf(reason.InvalidConfiguration, "Model %q in Settings: %s.", name, fmt.Sprintf(format, args...))
}

func isEndpoint(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil &&
		!strings.Contains(text, "${")
}
