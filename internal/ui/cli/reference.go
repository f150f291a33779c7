package cli

import (
	"fmt"
	"strings"
)

// reference is a Session or a Turn, as named on the command line.
type reference struct {
	isTurn bool
	name   string
}

// parseReference takes the spellings that kubectl takes and prints.
func parseReference(args []string) (reference, error) {
	text := strings.Join(args, "/")
	kind, name, _ := strings.Cut(text, "/")
	if name != "" && !strings.Contains(name, "/") {
		switch strings.TrimSuffix(strings.ToLower(kind), ".piloop.dev") {
		case "session", "sessions", "sess":
			return reference{name: name}, nil
		case "turn", "turns", "trn":
			return reference{isTurn: true, name: name}, nil
		}
	}
	return reference{}, fmt.Errorf("name a Session or a Turn, as session/NAME or turn/NAME, not %q", text)
}
