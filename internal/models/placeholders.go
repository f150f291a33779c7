package models

import (
	"regexp"
	"slices"
	"strings"
)

var placeholderPattern = regexp.MustCompile(`\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)

// VariablesIn lists the variables of each ${VAR} in the texts, once each.
func VariablesIn(texts ...string) []string {
	var names []string
	for _, match := range placeholderPattern.FindAllStringSubmatch(strings.Join(texts, " "), -1) {
		if !slices.Contains(names, match[1]) {
			names = append(names, match[1])
		}
	}
	return names
}

// Expand replaces each ${VAR} by its value.
func Expand(text string, value func(variable string) string) string {
	return placeholderPattern.ReplaceAllStringFunc(text, func(match string) string { return value(match[2 : len(match)-1]) })
}

func placeholder(variable string) string {
	if variable == "" {
		return ""
	}
	return "${" + variable + "}"
}
