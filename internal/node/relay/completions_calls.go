package relay

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// streamedCalls are the tool calls of one answer in openai-completions, in the order in which they began.
type streamedCalls []*streamedCall

type streamedCall struct {
	// serverIndex and serverID are what the server has sent. The engine gets id.
	serverIndex  int64
	serverID, id string
	name         string
	arguments    strings.Builder
}

// normalise gives each call in the chunk an index and an id of its own, and its arguments as text.
func (c *streamedCalls) normalise(chunk string) string {
	legacy := gjson.Get(chunk, deltaPath+".function_call")
	if legacy.IsObject() && !gjson.Get(chunk, deltaPath+".tool_calls.0").Exists() {
		chunk = remove(chunk, deltaPath+".function_call")
		chunk = setRaw(chunk, deltaPath+".tool_calls", `[{"function":`+legacy.Raw+`}]`)
	}
	return editEach(chunk, deltaPath+".tool_calls", c.normaliseDelta)
}

func (c *streamedCalls) normaliseDelta(original gjson.Result) string {
	delta := normaliseToolName(original.Raw, "function.name")
	if arguments := original.Get("function.arguments"); arguments.IsObject() {
		delta = set(delta, "function.arguments", arguments.Raw)
	}
	parsed := gjson.Parse(delta)
	index := c.findContinued(parsed)
	if index < 0 {
		index = c.add(parsed)
	}
	call := (*c)[index]
	call.name = cmp.Or(call.name, parsed.Get("function.name").Str)
	call.arguments.WriteString(parsed.Get("function.arguments").Str)
	delta = set(delta, "index", index)
	return set(delta, "id", call.id)
}

// findContinued returns the index of the call that the delta continues, or -1.
func (c *streamedCalls) findContinued(delta gjson.Result) int {
	index, id := delta.Get("index").Int(), delta.Get("id").Str
	found := c.findLast(func(call *streamedCall) bool { return call.serverIndex == index && call.serverID == id && id != "" })
	if found < 0 {
		found = c.findLast(func(call *streamedCall) bool { return call.serverIndex == index })
	}
	if found >= 0 && (*c)[found].continuedBy(delta) {
		return found
	}
	return -1
}

func (c *streamedCalls) findLast(matches func(*streamedCall) bool) int {
	for index, call := range slices.Backward(*c) {
		if matches(call) {
			return index
		}
	}
	return -1
}

// add begins a new call, and returns its index.
func (c *streamedCalls) add(delta gjson.Result) int {
	id := delta.Get("id").Str
	call := &streamedCall{serverIndex: delta.Get("index").Int(), serverID: id, id: id}
	if id == "" || slices.ContainsFunc(*c, func(other *streamedCall) bool { return other.id == id }) {
		call.id = rand.Text()[:9] // Mistral takes no other length.
	}
	*c = append(*c, call)
	return len(*c) - 1
}

func (c *streamedCalls) anyUnnamed() bool {
	return slices.ContainsFunc(*c, func(call *streamedCall) bool { return call.name == "" })
}

// continuedBy takes a delta that has the call's index. The index alone is not enough: some servers give every call
// the index 0, some give every delta a new id or repeat the name, and some give no call an id.
func (c *streamedCall) continuedBy(delta gjson.Result) bool {
	id, name := delta.Get("id").Str, delta.Get("function.name").Str
	if name == "" || c.name == "" {
		return true
	}
	hasOtherID := id != "" && c.serverID != "" && id != c.serverID
	if name != c.name || hasOtherID {
		return false
	}
	beginsArguments := strings.HasPrefix(delta.Get("function.arguments").Str, "{")
	return !beginsArguments || !gjson.Valid(c.arguments.String())
}
