package dashboard

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/ui/transcript"
)

// argument is one value in a call's input, named by its path.
type argument struct {
	Name, Value string
	// Literal says that the value is JSON, such as a number or an empty list. Otherwise it is the text of a string.
	Literal bool
}

// exactArguments leaves nothing out, for a call that the user decides on.
func exactArguments(input string) []argument {
	all := argumentsOf(input)
	for i := range all {
		all[i].Name = transcript.Exact(all[i].Name)
		all[i].Value = transcript.Exact(all[i].Value)
	}
	return all
}

// foldedArguments shortens long values.
func foldedArguments(input string) []argument {
	all := argumentsOf(input)
	for i := range all {
		all[i].Value = clip.Middle(all[i].Value, maxFoldedBytes)
	}
	return all
}

// argumentsOf shows strings as text, which is how commands and code read best.
func argumentsOf(input string) []argument {
	value := gjson.Parse(input)
	if !value.IsObject() || len(value.Map()) == 0 {
		return []argument{{Name: "arguments", Value: input, Literal: true}}
	}
	return flatten("", value)
}

func flatten(name string, value gjson.Result) []argument {
	if value.Type == gjson.String && value.Str != "" {
		return []argument{{Name: name, Value: value.Str}}
	}
	var members [][]argument
	if value.IsArray() || value.IsObject() {
		for key, member := range value.ForEach {
			step := key.Str
			if value.IsArray() {
				step = strconv.Itoa(len(members) + 1)
			}
			members = append(members, flatten(strings.TrimPrefix(name+" "+step, " "), member))
		}
	}
	if len(members) == 0 {
		return []argument{{Name: name, Value: value.Raw, Literal: true}}
	}
	if value.IsObject() { // The log sorts keys. The reverse puts path before content, and oldText before newText.
		slices.Reverse(members)
	}
	return slices.Concat(members...)
}
