package models

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

const (
	probeTimeout = 5 * time.Second
	// loadTimeout gives Ollama the time to read a large model from disk.
	loadTimeout  = 5 * time.Minute
	maxListBytes = 16 << 20
)

// EndpointInfo is what an endpoint reports about a model. Its zero value means that nothing is known.
type EndpointInfo struct {
	ContextWindow int64
	// RunsModel is true if the server runs the weights itself, as llama.cpp, vLLM and Ollama do.
	RunsModel bool

	// provisional is true if the server was down or still starting, or if Ollama had not loaded the model.
	provisional bool
}

// These are the fields for the context window in a list of models. Servers that run a model and gateways use different fields.
var (
	serverWindowFields  = []string{"meta.n_ctx", "max_model_len"}
	gatewayWindowFields = []string{"context_length", "context_window", "max_context_length", "max_input_tokens", "inputTokenLimit"}
)

// probe asks the endpoint about the model. With load, it has Ollama load the model, since the window is unknown until then.
func probe(ctx context.Context, model engine.Model, load bool) EndpointInfo {
	list, err := fetch(ctx, model, probeTimeout, "/models", "")
	if err != nil {
		// A timeout is final, or else each Turn would wait for a server that hangs.
		return EndpointInfo{provisional: !errors.Is(err, context.DeadlineExceeded)}
	}
	listed := findListed(list, model.ID)
	for _, field := range serverWindowFields {
		if window := listed.Get(field).Int(); window > 0 {
			return EndpointInfo{ContextWindow: window, RunsModel: true}
		}
	}
	for _, field := range gatewayWindowFields {
		if window := listed.Get(field).Int(); window > 0 {
			return EndpointInfo{ContextWindow: window}
		}
	}
	if !listed.Exists() {
		return EndpointInfo{}
	}
	return probeOllama(ctx, model, load)
}

func findListed(list gjson.Result, id string) gjson.Result {
	all := append(list.Get("data").Array(), list.Get("models").Array()...)
	for _, listed := range all {
		if isNamed(listed, id) {
			return listed
		}
	}
	if list.Get("data.#").Int() == 1 && all[0].Get("meta").Exists() { // llama.cpp serves its one model under any id.
		return all[0]
	}
	return gjson.Result{}
}

// isNamed knows that Ollama adds a tag to a name, and Google a prefix.
func isNamed(listed gjson.Result, id string) bool {
	name := listed.Get("id")
	if !name.Exists() {
		name = listed.Get("name")
	}
	return name.Str == id || name.Str == id+":latest" || name.Str == "models/"+id
}

func probeOllama(ctx context.Context, model engine.Model, load bool) EndpointInfo {
	model.API = engine.OpenAICompletions
	model.BaseURL = strings.TrimSuffix(strings.TrimRight(model.BaseURL, "/"), "/v1")
	loaded, _ := fetch(ctx, model, probeTimeout, "/api/ps", "") // Any other server has no such path.
	if !loaded.Get("models").IsArray() {
		return EndpointInfo{}
	}
	running := findListed(loaded, model.ID)
	if running.Exists() || !load {
		return EndpointInfo{ContextWindow: running.Get("context_length").Int(), RunsModel: true, provisional: !running.Exists()}
	}
	noPrompt, _ := json.Marshal(map[string]string{"model": model.ID})        // Strings always encode.
	_, _ = fetch(ctx, model, loadTimeout, "/api/generate", string(noPrompt)) // The Turn's own request reports a failure.
	return probeOllama(ctx, model, false)
}

var errUnavailable = errors.New("the server is not ready")

// fetch posts the body, if there is one. It follows no redirect, which could take the key elsewhere.
func fetch(ctx context.Context, model engine.Model, timeout time.Duration, path, body string) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	address, err := model.URL(path)
	if err != nil {
		return gjson.Result{}, err
	}
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), strings.NewReader(body))
	if err != nil {
		return gjson.Result{}, err
	}
	if model.API == engine.AnthropicMessages {
		request.Header.Set("Anthropic-Version", "2023-06-01")
	}
	model.Authorize(request.Header)

	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return gjson.Result{}, errUnavailable
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxListBytes))
	if err != nil {
		return gjson.Result{}, err
	}
	return gjson.ParseBytes(answer), nil
}
