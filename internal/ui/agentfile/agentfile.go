// Package agentfile reads the Markdown files in which Pi and Claude Code describe an agent.
package agentfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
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

// Agent is what a file comes to.
type Agent struct {
	Name string
	Spec v1alpha1.AgentSpec
	// Notes say what was not carried over as it was.
	Notes []string
}

// Read takes the name from the path if the file gives none.
func Read(path string, file io.Reader) (a Agent, err error) {
	given, body, err := split(file)
	if err != nil {
		return Agent{}, err
	}
	fields, err := newFields(given)
	if err != nil {
		return Agent{}, err
	}
	name := cmp.Or(fields.text("name"), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	switch a.Name = objectName(name); {
	case a.Name == "" || len(a.Name) > 253:
		return Agent{}, fmt.Errorf("%q makes no name; give it one of up to 253 Latin letters, digits and hyphens", name)
	case utf8.RuneCountInString(body) > maxSystem:
		return Agent{}, errors.New("its body is over 262,144 characters; move some of it into a skill")
	case a.Name != name:
		a.note("its name is now %s", a.Name)
	}

	a.Spec.System, a.Spec.Description = body, fields.text("description")
	if runes := []rune(a.Spec.Description); len(runes) > maxDescription {
		a.Spec.Description = string(runes[:maxDescription])
		a.note("its description is cut to %d characters", maxDescription)
	}
	if model := fields.text("model"); model != "" && !strings.EqualFold(model, "inherit") {
		a.chooseModel(model)
	}
	a.chooseTools(fields)
	if len(fields) > 0 {
		var names []string
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			names = append(names, fields[key].name)
		}
		a.note("not carried over: %s", strings.Join(names, ", "))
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

// YAML is the manifest.
func (a Agent) YAML() string {
	manifest, _ := yaml.Marshal(map[string]any{ // It is plain data.
		"apiVersion": v1alpha1.GroupVersion.String(), "kind": "Agent", "metadata": map[string]string{"name": a.Name}, "spec": a.Spec,
	})
	return string(manifest)
}

// fields are those that have not been taken yet, by their name in any spelling.
type fields map[string]field

type field struct {
	name  string
	value any
}

func newFields(given map[string]any) (fields, error) {
	all := fields{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		key := notInName.ReplaceAllString(strings.ToLower(name), "")
		if other, taken := all[key]; taken {
			return nil, fmt.Errorf("its frontmatter has %s twice, once as %s; remove or indent one", name, other.name)
		}
		all[key] = field{name, given[name]}
	}
	return all, nil
}

func (f fields) take(key string) any {
	defer delete(f, key)
	return f[key].value
}

func (f fields) text(key string) string {
	if value := f.take(key); value != nil {
		return strings.TrimSpace(fmt.Sprint(value))
	}
	return ""
}
