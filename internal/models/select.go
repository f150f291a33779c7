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

// IsFamily reports whether the name is one of the families.
func IsFamily(name string) bool { return slices.Contains(families, name) }

// Select returns the entry of Settings that has this name, else this id, else an id of this family.
// It returns the default entry for an empty name, and nil if nothing matches.
func Select(spec *v1alpha1.SettingsSpec, name string) *v1alpha1.Model {
	if named := spec.Model(name); named != nil {
		return named
	}
	i := slices.IndexFunc(spec.Models, func(m v1alpha1.Model) bool {
		return m.ID == name || (IsFamily(name) && strings.Contains(cmp.Or(m.ID, m.Name), name))
	})
	if i < 0 {
		return nil
	}
	return &spec.Models[i]
}

// claudeID matches an id with no date and no variant, so that ids of one provider sort by version.
var claudeID = regexp.MustCompile(`claude-([a-z]+)-\d([-.]\d)?$`)

// newestOf returns the provider's newest model of a family, or an empty string.
func (p *provider) newestOf(family string) string {
	newest := ""
	for _, model := range p.Models {
		if match := claudeID.FindStringSubmatch(model.ID); match != nil && match[1] == family {
			newest = max(newest, model.ID)
		}
	}
	return newest
}

func (p *provider) hasModelOrFamily(name string) bool {
	return p.model(name) != nil || p.newestOf(name) != ""
}
