package tools

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxRules bounds the memory and the time that .gitignore files can cost a search.
const maxRules = 5000

// ignoreRules are the lines of .gitignore files, outermost first. Each rule is matched against one entry alone, as git
// does. go-git's matcher would let a negated directory bring back everything below it.
type ignoreRules []ignoreRule

type ignoreRule struct {
	// dir is the directory of the rule's file. It ends with a slash, unless it is the root and so is empty.
	dir, glob              string
	negated, onlyDirectory bool
}

// escapeBraces keeps doublestar from reading braces as alternatives, which git does not have.
var escapeBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

// atAnyDepth lets a glob with no slash match in any directory.
func atAnyDepth(glob string) string {
	if strings.Contains(glob, "/") {
		return glob
	}
	return "**/" + glob
}

// usableGlob refuses an invalid glob, and one whose alternatives would take too long to try.
func usableGlob(glob string) bool {
	return doublestar.ValidatePattern(glob) && len(glob) < 1024 && strings.Count(glob, "{") <= 4
}

// enter returns the rules that apply within a directory. The rules from above do not apply within a repository.
func (r ignoreRules) enter(ctx context.Context, dir rootedPath) ignoreRules {
	rules := slices.Clip(r)
	if _, err := dir.root.Lstat(dir.child(".git").name); err == nil {
		rules = nil
	}
	prefix := strings.TrimPrefix(filepath.ToSlash(dir.name)+"/", "./")
	for line, err := range dir.child(".gitignore").lines(ctx) {
		if err != nil || len(rules) == maxRules {
			break
		}
		if rule, ok := parseRule(prefix, string(line)); ok {
			rules = append(rules, rule)
		}
	}
	return rules
}

// parseRule reports false for a blank line, a comment and a rule that cannot be used.
func parseRule(dir, line string) (ignoreRule, bool) {
	text := strings.TrimRight(strings.TrimPrefix(line, "\uFEFF"), " \r\n")
	text, negated := strings.CutPrefix(text, "!")
	text, onlyDirectory := strings.CutSuffix(text, "/")
	if text == "" || text[0] == '#' {
		return ignoreRule{}, false
	}
	glob := strings.TrimPrefix(atAnyDepth(escapeBraces.Replace(text)), "/")
	if strings.HasSuffix(glob, "/**") {
		glob += "/*" // For git this matches what is inside the directory, and not the directory itself.
	}
	return ignoreRule{dir: dir, glob: glob, negated: negated, onlyDirectory: onlyDirectory}, usableGlob(glob)
}

// ignores applies the last rule that matches the entry.
func (r ignoreRules) ignores(entry rootedPath, isDirectory bool) bool {
	for _, rule := range slices.Backward(r) {
		relative, inside := strings.CutPrefix(filepath.ToSlash(entry.name), rule.dir)
		if inside && (isDirectory || !rule.onlyDirectory) && doublestar.MatchUnvalidated(rule.glob, relative) {
			return !rule.negated
		}
	}
	return false
}
