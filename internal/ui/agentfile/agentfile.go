// Package agentfile reads the Markdown files in which Pi and Claude Code describe an agent.
package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/yaml"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
)

// The limits of an Agent, in characters.
const (
	maxDescription = 4096
	maxSystem      = 262144
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Agent is the result of converting a file.
type Agent struct {
	Name string
	Spec v1alpha1.AgentSpec
	// Notes say what was not carried over as it was.
	Notes []string
}

// Read converts a file. It takes the name from the path if the file gives none.
func Read(path string, file io.Reader) (Agent, error) {
	document, err := readDocument(file)
	if err != nil {
		return Agent{}, err
	}
	fields, err := newFields(document.Fields)
	if err != nil {
		return Agent{}, err
	}
	name := cmp.Or(fields.takeText("name"), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	a := Agent{Name: objectName(name), Spec: v1alpha1.AgentSpec{System: document.Body, Description: fields.takeText("description")}}
	switch {
	case a.Name == "" || len(a.Name) > 253:
		return Agent{}, fmt.Errorf("%q makes no name; give it one of up to 253 Latin letters, digits and hyphens", name)
	case utf8.RuneCountInString(document.Body) > maxSystem:
		return Agent{}, errors.New("its body is over 262,144 characters; move some of it into a skill")
	case a.Name != name:
		a.note("its name is now %s", a.Name)
	}

	if runes := []rune(a.Spec.Description); len(runes) > maxDescription {
		a.Spec.Description = string(runes[:maxDescription])
		a.note("its description is cut to %d characters", maxDescription)
	}
	if model := fields.takeText("model"); model != "" && !strings.EqualFold(model, "inherit") {
		a.chooseModel(model)
	}
	a.chooseTools(takeToolChoice(fields))
	if len(fields) > 0 {
		a.note("not carried over: %s", strings.Join(fields.names(), ", "))
	}
	return a, nil
}

func (a *Agent) chooseModel(name string) {
	if family := strings.TrimSuffix(strings.ToLower(name), "[1m]"); models.IsFamily(family) {
		a.Spec.Model = family
		a.note("it runs on the first model in Settings with %s in its id, and else on the default one", family)
		return
	}
	a.Spec.Model = name
	a.note("Settings must have a model with the name or the id %q; or remove spec.model", name)
}

func objectName(text string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(text), "-"), "-")
}

func (a *Agent) note(format string, args ...any) {
	a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
}

// YAML returns the manifest.
func (a Agent) YAML() string {
	manifest, _ := yaml.Marshal(map[string]any{ // It is plain data.
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": "Agent", "metadata": map[string]string{"name": a.Name}, "spec": a.Spec,
	})
	return string(manifest)
}
