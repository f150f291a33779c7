// Package scripted is a model that says what it was told to, on loopback, in all four APIs. Under the id of a
// real model it refuses what that model's provider refuses, and counts tokens and caches as that does.
// It is the one thing in piloop's tests, demo and benchmarks that is not real.
package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/piloop/piloop/pkg/events"
)

// A reply costs this much, unless it says otherwise or its model counts what it has read.
const (
	InputTokens  = 100
	OutputTokens = 10
)

// Reply is the answer to one request.
type Reply struct {
	Thinking string
	// Chunks are streamed one by one, and make up the text.
	Chunks []string
	Calls  []Call

	// Status, if set, refuses the request, with the text as the error's message.
	Status int
	Header http.Header
	// Events, if set, are the data of each server-sent event, and replace all else.
	Events []string
	// Uncounted leaves the usage out of openai-completions.
	Uncounted bool
	// CutOff ends the answer as if it had reached its limit of tokens.
	CutOff      bool
	InputTokens int
	CacheTokens int
	// Before is called before each chunk of openai-completions.
	Before func(chunk int)
	// Hold keeps the answer open, after its text, until the channel is closed.
	Hold <-chan struct{}
}

// Call is a call of a tool.
type Call struct {
	// ID defaults to one that every reply reuses, as some models do. Under a real model's id each is new.
	ID        string
	Name      string
	Arguments map[string]any
}

// Say answers with text.
func Say(chunks ...string) Reply { return Reply{Chunks: chunks} }

// Use answers with a call of a tool.
func Use(tool string, arguments map[string]any) Reply {
	return Reply{Calls: []Call{{Name: tool, Arguments: arguments}}}
}

// Bash answers with a call of the bash tool.
func Bash(command string) Reply { return Use("bash", map[string]any{"command": command}) }

// Refuse answers with an HTTP error.
func Refuse(status int, message string) Reply {
	return Reply{Status: status, Chunks: []string{message}}
}

// Model is a running server.
type Model struct {
	server *httptest.Server

	mu       sync.Mutex
	scripts  map[string][]Reply
	requests []Request
	windows  map[string]int
	cache    promptCache
	threads  map[string]thread
}

// Start returns a model that answers "ok" to every prompt without a script.
func Start() *Model {
	m := &Model{scripts: map[string][]Reply{}, windows: map[string]int{}, cache: promptCache{}, threads: map[string]thread{}}
	m.server = httptest.NewServer(m)
	return m
}

// URL is the base URL for every API.
func (m *Model) URL() string { return m.server.URL + "/v1" }

// URLOf is a base URL by which piloop and Pi take the model for a provider's, such as api.anthropic.com.
func (m *Model) URLOf(host string) string { return m.server.URL + "/" + host }

// Limit gives a model a context window, which shows only in its refusal of a longer request.
func (m *Model) Limit(id string, tokens int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.windows[id] = tokens
}

// Close ends the answers that are being held, and the server.
func (m *Model) Close() {
	m.server.CloseClientConnections()
	m.server.Close()
}

// On answers the requests that follow this prompt with the replies, in order, and then repeats the
// last. It returns the prompt.
func (m *Model) On(prompt string, replies ...Reply) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[prompt] = replies
	return prompt
}

// Requests returns those that followed this prompt.
func (m *Model) Requests(prompt string) []Request {
	return slices.DeleteFunc(m.AllRequests(), func(r Request) bool { return r.Prompt != prompt })
}

// AllRequests returns every request so far, in order.
func (m *Model) AllRequests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// answer notes the request, and returns the reply to it. One that breaks a rule uses up no reply of the script.
func (m *Model) answer(request *Request) Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	request.number = len(m.requests)
	defer func() { m.requests = append(m.requests, *request) }()

	request.Refusal = m.resumeThread(request)
	if request.Refusal == "" {
		request.Refusal = request.brokenRule(m.windows[request.Model])
	}
	if request.Refusal != "" {
		return Refuse(http.StatusBadRequest, request.Refusal)
	}

	reply := Say("ok")
	if script := m.scripts[request.Prompt]; len(script) > 0 {
		reply = script[0]
		m.scripts[request.Prompt] = script[min(1, len(script)-1):]
	}
	if reply.Status == 0 {
		request.Usage = m.count(request, reply)
		m.keepThread(request, reply)
	}
	return reply
}

func (m *Model) count(request *Request, reply Reply) events.Usage {
	usage := events.Usage{InputTokens: int64(cmp.Or(reply.InputTokens, InputTokens)), CacheReadTokens: int64(reply.CacheTokens)}
	if reply.InputTokens == 0 && (request.real() || m.windows[request.Model] > 0) {
		usage = m.cache.read(request)
	}
	usage.OutputTokens = OutputTokens
	return usage
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, err := parse(r)
	if err != nil {
		http.Error(w, fmt.Sprint("not a model request: ", r.URL.Path, " ", err), http.StatusNotFound)
		return
	}
	reply := m.answer(request)
	maps.Copy(w.Header(), reply.Header)
	if reply.Status != 0 {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.Status)
		_ = json.NewEncoder(w).Encode(object{"error": object{"type": "error", "message": strings.Join(reply.Chunks, "")}})
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	s := &stream{w: w, r: r, request: request, Reply: reply}
	if reply.Events != nil {
		s.verbatim()
	} else {
		dialects[request.API](s)
	}
}
