package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

// IsSupervisor compares the first 15 bytes of the name, which is all that Linux keeps.
func IsSupervisor(process proctable.Process) bool { return process.Name == supervisor.Name[:15] }

// Names lists processes for a message. It names supervisors only if nothing else is left.
func Names(processes []proctable.Process) string {
	const maxNames = 10
	if len(processes) == 0 {
		return "processes that the node cannot list"
	}
	if others := slices.DeleteFunc(slices.Clone(processes), IsSupervisor); len(others) > 0 {
		processes = others
	}
	var names []string
	for _, process := range processes[:min(len(processes), maxNames)] {
		names = append(names, process.String())
	}
	if len(processes) > maxNames {
		names = append(names, fmt.Sprint(len(processes)-maxNames, " more"))
	}
	return strings.Join(names, ", ")
}
