package agentfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
)

// toolNames maps the names of Pi and of Claude Code, in lower case, to piloop's.
var toolNames = map[string]string{
	"read": "read", "bash": "bash", "edit": "edit", "multiedit": "edit", "write": "write",
	"grep": "grep", "find": "find", "glob": "find", "ls": "ls",
}

var everyTool = []string{"read", "bash", "edit", "write", "grep", "find", "ls"}

// toolEntry is one item of a list of tools, such as Read or Bash(git diff:*).
type toolEntry struct {
	// text is the entry as it was written. name is in lower case, and limit is what stands in brackets.
	text, name, limit string
}

var toolEntryPattern = regexp.MustCompile(`([^\s,;()\[\]"']+)(?:\s*\(([^)]*)\)?)?`)

// parseEntries returns nil for a field that is absent or blank, and so makes no choice. An empty list is not nil.
func parseEntries(value any) []toolEntry {
	if value == nil {
		return nil
	}
	if list, isList := value.([]any); isList {
		all := []toolEntry{}
		for _, item := range list {
			all = append(all, parseEntries(item)...)
		}
		return all
	}
	var all []toolEntry
	for _, match := range toolEntryPattern.FindAllStringSubmatch(fmt.Sprint(value), -1) {
		all = append(all, toolEntry{text: match[0], name: strings.ToLower(match[1]), limit: match[2]})
	}
	return all
}

func (e toolEntry) delegates() bool {
	return slices.Contains([]string{"agent", "task", "subagent"}, e.name)
}

// toolChoice is what a file says about tools. Nil means that it says nothing.
type toolChoice struct{ allowed, denied []toolEntry }

func takeToolChoice(f fields) toolChoice {
	given := f.take("tools")
	if given == nil {
		given = f.take("allowedtools")
	}
	choice := toolChoice{denied: parseEntries(f.take("disallowedtools"))}
	if switches, ok := given.(map[string]any); ok {
		choice.addSwitches(switches)
	} else {
		choice.allowed = parseEntries(given)
	}
	if mode, _ := f["permissionmode"].value.(string); mode == "plan" {
		f.take("permissionmode")
		choice.denied = append(choice.denied, parseEntries("bash edit write")...)
	}
	return choice
}

// addSwitches reads tools as some programs write them: a map from each name to true or false.
func (c *toolChoice) addSwitches(switches map[string]any) {
	for _, name := range slices.Sorted(maps.Keys(switches)) {
		if switches[name] == true {
			c.allowed = append(c.allowed, parseEntries(name)...)
		} else {
			c.denied = append(c.denied, parseEntries(name)...)
		}
	}
}

func (c toolChoice) deniesTool(name string) bool {
	return slices.ContainsFunc(c.denied, func(e toolEntry) bool { return e.name == "*" || toolNames[e.name] == name })
}

func (c toolChoice) deniesAgent(name v1alpha1.ObjectName) bool {
	return slices.ContainsFunc(c.denied, func(e toolEntry) bool {
		return e.delegates() && (e.limit == "" || slices.Contains(agentsIn(e.limit), name))
	})
}

// chooseTools never allows more than the file does. So a tool whose use the file limits is left out.
func (a *Agent) chooseTools(choice toolChoice) {
	if choice.allowed == nil && choice.denied == nil {
		return
	}
	if choice.allowed == nil {
		choice.allowed = parseEntries("*")
	}
	tools, agents := a.translate(choice.allowed)
	a.Spec.Subagents = slices.DeleteFunc(agents, choice.deniesAgent)
	a.Spec.Tools = []v1alpha1.Tool{}
	var removed []string
	for _, name := range tools {
		tool := v1alpha1.Tool{Name: name}
		if choice.deniesTool(name) {
			removed = append(removed, name)
		} else if !slices.Contains(a.Spec.Tools, tool) {
			a.Spec.Tools = append(a.Spec.Tools, tool)
		}
	}
	if removed != nil {
		a.note("tools left out, since the file forbids them or some uses of them: %s", strings.Join(slices.Compact(removed), ", "))
	}
}

// agentsIn returns the Agents that the limit of a delegating tool names.
func agentsIn(limit string) []v1alpha1.ObjectName {
	var names []v1alpha1.ObjectName
	for _, entry := range parseEntries(limit) {
		if name := v1alpha1.ObjectName(objectName(entry.name)); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// translate returns the tools and the subagents that the entries stand for, and notes the entries that it cannot use.
func (a *Agent) translate(entries []toolEntry) ([]string, []v1alpha1.ObjectName) {
	var tools, agentLists, unknown []string
	for _, entry := range entries {
		switch {
		case entry.name == "*" || entry.name == "all":
			tools = append(tools, everyTool...)
		case entry.delegates() && agentsIn(entry.limit) == nil:
			a.note("%s is not carried over: name the Agents that it may delegate to in spec.subagents", entry.text)
		case entry.delegates():
			agentLists = append(agentLists, entry.limit)
		case toolNames[entry.name] != "" && (entry.limit == "" || entry.limit == "*"):
			tools = append(tools, toolNames[entry.name])
		default:
			unknown = append(unknown, entry.text)
		}
	}
	if unknown != nil {
		a.note("tools not carried over, since there is none like them or it cannot be limited so: %s", strings.Join(unknown, ", "))
	}
	return tools, agentsIn(strings.Join(agentLists, ","))
}
