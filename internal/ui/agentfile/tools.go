package agentfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
)

// toolNames has the spellings of Pi and of Claude Code, in lower case.
var toolNames = map[string]string{
	"read": "read", "bash": "bash", "edit": "edit", "multiedit": "edit", "write": "write", "grep": "grep", "find": "find", "glob": "find", "ls": "ls",
}

var (
	everyTool = []string{"read", "bash", "edit", "write", "grep", "find", "ls"}
	// toolEntry is a name, and perhaps what it is limited to.
	toolEntry = regexp.MustCompile(`([^\s,;()\[\]"']+)(?:\s*\(([^)]*)\)?)?`)
)

// entries returns nil for a field that is absent or blank, which means no choice.
func entries(value any) [][]string {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return toolEntry.FindAllStringSubmatch(value, -1)
	case []any:
		all := [][]string{}
		for _, item := range value {
			all = append(all, entries(item)...)
		}
		return all
	}
	return entries(fmt.Sprint(value))
}

// switched reads tools as some programs write them, with a switch for each.
func switched(switches map[string]any) (on, off [][]string) {
	for _, name := range slices.Sorted(maps.Keys(switches)) {
		if switches[name] == true {
			on = append(on, entries(name)...)
		} else {
			off = append(off, entries(name)...)
		}
	}
	return on, off
}

// chooseTools never allows more than the file does: a tool that it limits is left out.
func (a *Agent) chooseTools(f fields) {
	given := f.take("tools")
	if given == nil {
		given = f.take("allowedtools")
	}
	listed, denied := entries(given), entries(f.take("disallowedtools"))
	if switches, ok := given.(map[string]any); ok {
		var off [][]string
		listed, off = switched(switches)
		denied = append(denied, off...)
	}
	if mode, _ := f["permissionmode"].value.(string); mode == "plan" {
		denied = append(denied, entries("bash edit write")...)
		f.take("permissionmode")
	}
	if listed == nil && denied == nil {
		return
	}
	if listed == nil {
		listed = entries("*")
	}

	var removed []string
	a.Spec.Tools = []v1alpha1.Tool{}
	for _, name := range a.translate(listed) {
		if slices.ContainsFunc(denied, func(entry []string) bool { return entry[1] == "*" || toolNames[strings.ToLower(entry[1])] == name }) {
			removed = append(removed, name)
		} else if !slices.Contains(a.Spec.Tools, v1alpha1.Tool{Name: name}) {
			a.Spec.Tools = append(a.Spec.Tools, v1alpha1.Tool{Name: name})
		}
	}
	a.Spec.Subagents = slices.DeleteFunc(a.Spec.Subagents, func(name v1alpha1.ObjectName) bool {
		return slices.ContainsFunc(denied, func(entry []string) bool {
			return delegates(entry) && (entry[2] == "" || slices.Contains(agentsIn(entry[2]), name))
		})
	})
	if removed != nil {
		a.note("tools left out, since the file forbids them or some uses of them: %s", strings.Join(slices.Compact(removed), ", "))
	}
}

func delegates(entry []string) bool {
	return slices.Contains([]string{"agent", "task", "subagent"}, strings.ToLower(entry[1]))
}

func agentsIn(limit string) (names []v1alpha1.ObjectName) {
	for _, entry := range entries(limit) {
		if name := v1alpha1.ObjectName(objectName(entry[1])); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (a *Agent) translate(listed [][]string) (names []string) {
	var unknown, agents []string
	for _, entry := range listed {
		switch name, limit := strings.ToLower(entry[1]), entry[2]; {
		case name == "*" || name == "all":
			names = append(names, everyTool...)
		case delegates(entry) && agentsIn(limit) == nil:
			a.note("%s is not carried over: name the Agents that it may delegate to in spec.subagents", entry[0])
		case delegates(entry):
			agents = append(agents, limit)
		case toolNames[name] != "" && (limit == "" || limit == "*"):
			names = append(names, toolNames[name])
		default:
			unknown = append(unknown, entry[0])
		}
	}
	if a.Spec.Subagents = agentsIn(strings.Join(agents, ",")); unknown != nil {
		a.note("tools not carried over, since there is none like them or it cannot be limited so: %s", strings.Join(unknown, ", "))
	}
	return names
}
