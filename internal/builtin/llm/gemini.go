package llm

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Google's SDK would bring its cloud's authentication into the binary, for the one request that is made here.

type geminiContent struct {
	Role  string       `json:"role,omitempty"`
	Parts []geminiPart `json:"parts"`
}

type geminiPart struct {
	Text    *string `json:"text,omitempty"`
	Thought bool    `json:"thought,omitempty"`
	// Signature holds the model's reasoning, and must come back on the same part.
	Signature json.RawMessage `json:"thoughtSignature,omitempty"`
	Call      *geminiFunction `json:"functionCall,omitempty"`
	Result    *geminiFunction `json:"functionResponse,omitempty"`
	Image     *engine.Image   `json:"inlineData,omitempty"`
}

type geminiFunction struct {
	ID       string          `json:"id,omitempty"`
	Name     string          `json:"name"`
	Args     json.RawMessage `json:"args,omitempty"`
	Response object          `json:"response,omitempty"`
}

type geminiChunk struct {
	Candidates []struct {
		Content      geminiContent
		FinishReason string
	}
	PromptFeedback struct{ BlockReason, BlockReasonMessage string }
	UsageMetadata  *struct{ PromptTokenCount, CachedContentTokenCount, CandidatesTokenCount, ThoughtsTokenCount int64 }
}

func sendGemini(ctx context.Context, request Request, reply *Reply) error {
	response, err := postGemini(ctx, request)
	if err != nil {
		return &Failure{Message: err.Error()}
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body) // The status says enough without it.
		return &Failure{Status: response.StatusCode, Message: string(body)}
	}

	var whole geminiAnswer
	stream := ssestream.NewDecoder(response)
	for stream.Next() {
		var chunk geminiChunk
		if err := json.Unmarshal(stream.Event().Data, &chunk); err != nil {
			return &Failure{Message: err.Error()}
		}
		if chunk.PromptFeedback.BlockReason != "" {
			return &Failure{Message: chunk.PromptFeedback.BlockReasonMessage}
		}
		if usage := chunk.UsageMetadata; usage != nil {
			reply.Usage = events.Usage{
				InputTokens:     max(usage.PromptTokenCount-usage.CachedContentTokenCount, 0),
				CacheReadTokens: usage.CachedContentTokenCount,
				OutputTokens:    usage.CandidatesTokenCount + usage.ThoughtsTokenCount,
			}
		}
		whole.add(chunk, request.OnText)
	}
	if whole.finishReason == "" {
		return errIncomplete
	}
	whole.flush()
	reply.Parts = whole.parts
	reply.CutOff = whole.finishReason != "STOP"
	return nil
}

func postGemini(ctx context.Context, request Request) (*http.Response, error) {
	body, err := json.Marshal(geminiRequest(request))
	if err != nil {
		return nil, err
	}
	// The relay puts in the model's id.
	address := request.Model.BaseURL + "/models/model:streamGenerateContent?alt=sse"
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	request.Model.Authorize(post.Header)
	return relayClient.Do(post)
}

// geminiAnswer is an answer as it arrives.
type geminiAnswer struct {
	parts []Part
	// text collects the text of the last part.
	text         strings.Builder
	finishReason string
}

// add joins the pieces of one text.
func (a *geminiAnswer) add(chunk geminiChunk, onText func(int, string)) {
	if len(chunk.Candidates) == 0 {
		return
	}
	candidate := chunk.Candidates[0]
	if candidate.FinishReason != "" {
		a.finishReason = candidate.FinishReason
	}
	for _, piece := range candidate.Content.Parts {
		if call := piece.Call; call != nil {
			a.startPart(Part{Call: &Call{ID: call.ID, Name: call.Name, Input: string(call.Args)}, Native: piece.Signature})
		}
		if piece.Text == nil {
			continue
		}
		if last := len(a.parts) - 1; last < 0 || a.parts[last].Call != nil || a.parts[last].Thinking != piece.Thought {
			a.startPart(Part{Thinking: piece.Thought})
		}
		a.text.WriteString(*piece.Text)
		if piece.Signature != nil {
			a.parts[len(a.parts)-1].Native = piece.Signature
		}
		if !piece.Thought {
			onText(len(a.parts), *piece.Text)
		}
	}
}

func (a *geminiAnswer) startPart(part Part) {
	a.flush()
	a.parts = append(a.parts, part)
}

// flush gives the last part its text.
func (a *geminiAnswer) flush() {
	if a.text.Len() > 0 {
		a.parts[len(a.parts)-1].Text = a.text.String()
		a.text.Reset()
	}
}

func geminiRequest(request Request) object {
	config := object{"maxOutputTokens": request.MaxTokens}
	switch {
	case request.forbidsThinking():
		config["thinkingConfig"] = object{"thinkingBudget": 0}
	case !request.thinks():
	case request.Model.Compat.Word("thinkingConfig") == "budget":
		config["thinkingConfig"] = object{"includeThoughts": true, "thinkingBudget": request.thinkingBudget()}
	default:
		config["thinkingConfig"] = object{"includeThoughts": true, "thinkingLevel": strings.ToUpper(request.effort())}
	}
	body := object{
		"systemInstruction": geminiContent{Parts: []geminiPart{{Text: &request.System}}},
		"contents":          geminiContents(request),
		"generationConfig":  config,
	}
	var functions []object
	for _, tool := range request.Tools {
		schema := json.RawMessage(tool.Schema)
		functions = append(functions, object{"name": tool.Name, "description": tool.Description, "parametersJsonSchema": schema})
	}
	if functions != nil {
		body["tools"] = []object{{"functionDeclarations": functions}}
	}
	return body
}

func geminiContents(request Request) []geminiContent {
	list := geminiList{
		ids:     newCallIDs(request.author()),
		names:   callNames(request.Messages),
		sendIDs: request.Model.Compat.Allows("requiresToolCallId"),
	}
	for _, message := range request.Messages {
		switch message.Role {
		case Assistant:
			list.add("model", list.answerParts(message))
		case ToolResult:
			list.addResult(message)
		default:
			list.add("user", []geminiPart{{Text: &message.Text}})
		}
	}
	list.flushResults()
	return list.contents
}

// geminiList puts all results of one answer in one content, and their images in the next.
type geminiList struct {
	ids     callIDs
	names   map[string]string
	sendIDs bool

	contents        []geminiContent
	results, images []geminiPart
}

func (l *geminiList) add(role string, parts []geminiPart) {
	l.flushResults()
	if len(parts) > 0 {
		l.contents = append(l.contents, geminiContent{role, parts})
	}
}

func (l *geminiList) addResult(message Message) {
	response := object{"output": message.Text}
	if message.Failed {
		response = object{"error": message.Text}
	}
	result := &geminiFunction{ID: l.sentID(l.ids.byUse[message.UseID]), Name: l.names[message.UseID], Response: response}
	l.results = append(l.results, geminiPart{Result: result})
	for _, image := range message.Images {
		l.images = append(l.images, geminiPart{Image: &image})
	}
}

func (l *geminiList) flushResults() {
	if l.results != nil {
		l.contents = append(l.contents, geminiContent{"user", l.results})
	}
	if l.images != nil {
		l.contents = append(l.contents, geminiContent{"user", append(l.images, geminiPart{Text: new(imagesCaption)})})
	}
	l.results = nil
	l.images = nil
}

// sentID is empty for a model that takes no ids.
func (l *geminiList) sentID(id string) string {
	if l.sendIDs {
		return id
	}
	return ""
}

func (l *geminiList) answerParts(message Message) []geminiPart {
	if message.AnswerText() == "" && len(message.Calls()) == 0 {
		return nil
	}
	var parts []geminiPart
	for _, part := range message.Parts {
		var sent geminiPart
		if message.Author == l.ids.author {
			sent.Signature = part.Native
		}
		switch {
		case part.Call != nil:
			id := l.ids.assign(message, part.Call)
			sent.Call = &geminiFunction{ID: l.sentID(id), Name: engine.FitToolName(part.Call.Name), Args: part.Call.Object()}
		case sent.Signature != nil || part.Text != "" && !part.Thinking:
			sent.Text = &part.Text
			sent.Thought = part.Thinking
		default:
			continue
		}
		parts = append(parts, sent)
	}
	return parts
}
