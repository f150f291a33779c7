package plan

import (
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/problem"
)

// withoutUnknownFamily returns the name of a model, or "" for a family such as "sonnet" that no model in Settings belongs to.
// Agent files that were written for other tools name such families, and mean only a preference.
func withoutUnknownFamily(settings *v1alpha1.Settings, name string) string {
	if models.IsFamily(name) && models.Select(&settings.Spec, name) == nil {
		return ""
	}
	return name
}

// selectModel returns the entry of Settings that the Session's next Turn would use.
func (in Inputs) selectModel() (*v1alpha1.Model, error) {
	if in.Settings == nil {
		return nil, ErrNoSettings
	}
	name, namedBy := in.Session.Spec.Model, fmt.Sprintf("Session %q", in.Session.Name)
	if name == "" && in.Agent != nil {
		name, namedBy = in.Agent.Spec.Model, fmt.Sprintf("Agent %q", in.Session.Spec.AgentName)
	}
	if selected := models.Select(&in.Settings.Spec, withoutUnknownFamily(in.Settings, name)); selected != nil {
		return selected, nil
	}

	var known []string
	for _, model := range in.Settings.Spec.Models {
		known = append(known, model.Name)
	}
	return nil, problem.New(reason.InvalidConfiguration,
		"spec.model of %s is %q, which Settings does not have. Add it there, or choose from: %s.", namedBy, name, strings.Join(known, ", "))
}

func (in Inputs) resolveModel() (models.Facts, error) {
	declared, err := in.selectModel()
	if err != nil {
		return models.Facts{}, err
	}
	model, err := ResolveModel(*declared, in.Sources)
	if err != nil {
		return models.Facts{}, err
	}
	if model.SessionHeader != "" {
		model.Headers[model.SessionHeader] = in.Session.ID()
	}
	return model, nil
}

// LacksVariables reports whether the Session's model needs a variable that the node agent's environment does not have.
func (in Inputs) LacksVariables() bool {
	declared, err := in.selectModel()
	if err != nil {
		return false
	}
	located, _ := models.Locate(*declared, in.Sources.Getenv) // A model without an endpoint needs only its own variables.
	return len(in.Sources.unsetVariables(located)) > 0
}
