package cli

import (
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
)

// reference is a Session or a Turn, as named on the command line.
type reference struct {
	isTurn bool
	name   string
}

// parseReference takes the spellings that kubectl takes and prints.
func parseReference(args []string) (reference, error) {
	text := strings.Join(args, "/")
	spelling, name, _ := strings.Cut(text, "/")
	kind, _ := v1alpha1.KindNamed(strings.TrimSuffix(strings.ToLower(spelling), "."+v1alpha1.GroupVersion.Group))
	if name != "" && !strings.Contains(name, "/") {
		switch kind.Object.(type) {
		case *v1alpha1.Session:
			return reference{name: name}, nil
		case *v1alpha1.Turn:
			return reference{isTurn: true, name: name}, nil
		}
	}
	return reference{}, fmt.Errorf("name a Session or a Turn, as session/NAME or turn/NAME, not %q", text)
}
