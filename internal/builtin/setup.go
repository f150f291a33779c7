package builtin

import (
	"fmt"
	"html"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/internal/node/skills"
	"github.com/piloop/piloop/pkg/engine"
)

const role = `You are a coding agent. You work unattended, with the tools that you are given, until the task is done or cannot be.
Look before you change anything, check your work by running it where you can, and report what is true, failures included.
Calls in one message run at the same time, so put one that depends on another into a later message.
Your last message is all that the user is sure to read. Keep it short, and name the files that you have changed.
A <setup-change> in the conversation replaces the sections of this prompt that it names.`

// setup is the system prompt and the tools. Its encoding is a stored format.
type setup struct {
	Sections []section  `json:"sections"`
	Tools    []llm.Tool `json:"tools"`
}

type section struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// newSetup puts first what changes least, since a provider's cache holds only up to the first difference.
func newSetup(turn engine.Turn, offered []tools.Tool, mcpInstructions string) *setup {
	sections := []section{
		{"role", role},
		{"instructions", turn.System},
		{"skills", skillList(turn.Skills)},
		{"mcp", mcpInstructions},
		{"project", turn.Project},
		{"model", turn.Model.ID}, // Some models reason less when the prompt does not name them.
		{"environment", fmt.Sprintf("The working directory is %s, on %s.", turn.WorkDir, runtime.GOOS)},
		{"date", time.Now().Format(time.DateOnly)},
	}
	s := &setup{Sections: slices.DeleteFunc(sections, func(s section) bool { return strings.TrimSpace(s.Text) == "" })}
	for _, tool := range offered {
		s.Tools = append(s.Tools, tool.Tool)
	}
	return s
}

func skillList(all []engine.Skill) string {
	if len(all) == 0 {
		return ""
	}
	list := "When a task fits the description of a skill, read its file and follow that. Paths in the file are relative to its directory."
	for _, skill := range all {
		path := filepath.Join(skill.Dir, skills.File)
		list += fmt.Sprintf("\n<skill name=%q path=%q>%s</skill>", skill.Name, path, html.EscapeString(skill.Description))
	}
	return list
}

func tagged(name, text string) string {
	return "<" + name + ">\n" + strings.TrimSpace(text) + "\n</" + name + ">"
}

func (s *setup) prompt() string {
	texts := make([]string, len(s.Sections))
	for i, each := range s.Sections {
		texts[i] = tagged(each.Name, each.Text)
	}
	return strings.Join(texts, "\n\n")
}

func (s *setup) equal(other *setup) bool {
	return slices.Equal(s.Sections, other.Sections) && slices.Equal(s.Tools, other.Tools)
}

// changeFrom returns the message that leads from an earlier setup to this one.
func (s *setup) changeFrom(old *setup) llm.Message {
	change := llm.Message{Role: llm.System}
	var texts, names []string
	for _, each := range s.Sections {
		if !slices.Contains(old.Sections, each) {
			texts = append(texts, tagged(each.Name, each.Text))
		}
	}
	for _, each := range old.Sections {
		if !slices.ContainsFunc(s.Sections, func(now section) bool { return now.Name == each.Name }) {
			texts = append(texts, tagged(each.Name, "This section no longer holds."))
		}
	}
	for _, tool := range s.Tools {
		names = append(names, tool.Name)
		if !slices.Contains(old.Tools, tool) {
			change.Added = append(change.Added, tool)
		}
	}
	for _, tool := range old.Tools {
		if !slices.Contains(names, tool.Name) {
			change.Removed = append(change.Removed, tool.Name)
		}
	}
	if !slices.Equal(s.Tools, old.Tools) {
		texts = append(texts, fmt.Sprintf("Your tools are now: [%s].", strings.Join(names, ", ")))
	}
	change.Text = tagged("setup-change", strings.Join(texts, "\n\n"))
	return change
}
