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
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// ResolveModel resolves a model's placeholders and its Secret, and adds what is known of the model. Its errors never show a secret.
// It returns the facts beside a problem too, if it has got as far as knowing them.
func ResolveModel(declared v1alpha1.Model, sources Sources) (models.Facts, error) {
	located, err := models.Locate(declared, sources.Getenv)
	if err != nil {
		return models.Facts{}, invalidModel(declared.Name, "%v", err)
	}
	model, err := sources.expand(located)
	if err != nil {
		return models.Facts{}, err
	}

	info, goodEnough := models.EndpointInfo{}, true
	if !models.InCatalogue(model) {
		info, goodEnough = sources.Endpoint(model)
	}
	facts, err := models.FactsOf(model, declared, located, info)
	switch {
	case err != nil:
		return models.Facts{}, invalidModel(declared.Name, "%v", err)
	case !goodEnough:
		return facts, problem.New(reason.WaitingForNode,
			"The node is asking the endpoint of model %q for its context window.", declared.Name)
	case facts.ContextWindow < models.MinContextWindow:
		return facts, invalidModel(declared.Name, "its context window has %d tokens, and an agent needs at least %d. "+
			"Start its server with more, as with OLLAMA_CONTEXT_LENGTH=32768 or llama-server -c 32768",
			facts.ContextWindow, models.MinContextWindow)
	}
	return facts, nil
}

// expand returns where the model's requests go, and with what credentials.
func (s Sources) expand(located v1alpha1.Model) (engine.Model, error) {
	model := engine.Model{
		Name:          located.Name,
		ID:            located.ID,
		API:           located.API,
		BaseURL:       models.Expand(located.BaseURL, s.variable),
		APIKey:        models.Expand(located.APIKey, s.variable),
		Headers:       map[string]string{},
		Retries:       int(ptr.Deref(located.Retries, 0)),
		MaxConcurrent: int(located.MaxConcurrent),
	}
	for name, value := range located.Headers {
		model.Headers[name] = models.Expand(value, s.variable)
	}
	if ref := located.APIKeySecretRef; ref != nil {
		system := resolver{sources: s, namespace: v1alpha1.SystemNamespace}
		key, err := system.secret(*ref)
		if err != nil {
			return engine.Model{}, err
		}
		model.APIKey = strings.TrimSpace(key)
	}
	if unset := s.unsetVariables(located); len(unset) > 0 {
		return engine.Model{}, invalidModel(model.Name,
			"the node agent's environment has no value for ${%s}. Export it where piloop starts, and restart piloop",
			strings.Join(unset, "}, ${"))
	}
	return model, checkExpanded(model, located)
}

// checkExpanded quotes only from located, which has placeholders where the model has secrets.
func checkExpanded(model engine.Model, located v1alpha1.Model) error {
	if !isEndpoint(model.BaseURL) {
		return invalidModel(model.Name,
			"baseURL %s does not come to a URL such as https://host/v1, with no password in it. Correct it", located.BaseURL)
	}
	if strings.ContainsFunc(model.APIKey, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsControl(r) }) {
		return invalidModel(model.Name, "its key holds a line break or a character outside ASCII. Copy the key again")
	}
	for _, name := range slices.Sorted(maps.Keys(model.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(model.Headers[name]) {
			return invalidModel(model.Name, "the header %q has a name or a value that HTTP does not allow. Correct it", name)
		}
	}
	return nil
}

func isEndpoint(text string) bool {
	u, err := url.Parse(text)
	if err != nil || strings.Contains(text, "${") {
		return false
	}
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil
}

func invalidModel(name, format string, args ...any) error {
	return problem.New(reason.InvalidConfiguration, "Model %q in Settings: %s.", name, fmt.Sprintf(format, args...))
}

// variable returns a variable's value, without the line break that a value read from a file often ends in.
func (s Sources) variable(name string) string { return strings.TrimSpace(s.Getenv(name)) }

// unsetVariables lists the variables that a located model needs and that have no value.
func (s Sources) unsetVariables(located v1alpha1.Model) []string {
	texts := append([]string{located.BaseURL, located.APIKey}, slices.Sorted(maps.Values(located.Headers))...)
	return slices.DeleteFunc(models.VariablesIn(texts...), func(name string) bool { return s.variable(name) != "" })
}

// secretVariables returns the values behind the placeholders of all models: in keys, in headers, and after the host in a URL.
func (s Sources) secretVariables(all []v1alpha1.Model) (values []string) {
	for _, declared := range all {
		located, _ := models.Locate(declared, s.Getenv) // A model without an endpoint has only its own placeholders.
		_, afterHost, _ := strings.Cut(strings.Replace(located.BaseURL, "://", "", 1), "/")
		texts := append(slices.Collect(maps.Values(located.Headers)), located.APIKey, afterHost)
		for _, name := range models.VariablesIn(texts...) {
			values = append(values, s.variable(name))
		}
	}
	return values
}
