package models

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
)

// families are the words by which agent files choose a Claude.
var families = []string{"sonnet", "opus", "haiku"}

// IsFamily reports whether the name is such a word.
func IsFamily(name string) bool { return slices.Contains(families, name) }

// Select returns the entry of Settings that has this name, else this id, else an id of this family.
// For no name it returns the default one, and for no match nil.
func Select(spec *v1alpha1.SettingsSpec, name string) *v1alpha1.Model {
	if named := spec.Model(name); named != nil {
		return named
	}
	i := slices.IndexFunc(spec.Models, func(m v1alpha1.Model) bool {
		return m.ID == name || IsFamily(name) && strings.Contains(cmp.Or(m.ID, m.Name), name)
	})
	if i < 0 {
		return nil
	}
	return &spec.Models[i]
}

// claude matches an id with no date and no variant, so that ids of one provider sort by version.
var claude = regexp.MustCompile(`claude-([a-z]+)-\d([-.]\d)?$`)

// newestOf returns the provider's newest model of a family, or nothing.
func (p *provider) newestOf(family string) (newest string) {
	for _, model := range p.Models {
		if match := claude.FindStringSubmatch(model.ID); match != nil && match[1] == family {
			newest = max(newest, model.ID)
		}
	}
	return newest
}
