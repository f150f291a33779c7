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

func askGemini(ctx context.Context, request Request, reply *Reply) error {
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
	for stream := ssestream.NewDecoder(response); stream.Next(); {
		var chunk geminiChunk
		if err := json.Unmarshal(stream.Event().Data, &chunk); err != nil {
			return &Failure{Message: err.Error()}
		}
		if chunk.PromptFeedback.BlockReason != "" {
			return &Failure{Message: chunk.PromptFeedback.BlockReasonMessage}
		}
		if usage := chunk.UsageMetadata; usage != nil {
			reply.Usage = events.Usage{
				InputTokens: max(usage.PromptTokenCount-usage.CachedContentTokenCount, 0), CacheReadTokens: usage.CachedContentTokenCount,
				OutputTokens: usage.CandidatesTokenCount + usage.ThoughtsTokenCount,
			}
		}
		whole.add(chunk, request.OnText)
	}
	if whole.ending == "" {
		return errIncomplete
	}
	reply.Parts, reply.CutOff = whole.close(), whole.ending != "STOP"
	return nil
}

func postGemini(ctx context.Context, request Request) (*http.Response, error) {
	body, err := json.Marshal(geminiRequest(request))
	if err != nil {
		return nil, err
	}
	// The relay puts in the model's id.
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, request.Model.BaseURL+"/models/model:streamGenerateContent?alt=sse", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/json")
	request.Model.Authorize(post.Header)
	return relay.Do(post)
}

// geminiAnswer is an answer as it arrives.
type geminiAnswer struct {
	parts []Part
	// text is that of the last part.
	text   strings.Builder
	ending string
}

// add joins the pieces of one text.
func (a *geminiAnswer) add(chunk geminiChunk, onText func(int, string)) {
	if len(chunk.Candidates) == 0 {
		return
	}
	candidate := chunk.Candidates[0]
	if candidate.FinishReason != "" {
		a.ending = candidate.FinishReason
	}
	for _, piece := range candidate.Content.Parts {
		if call := piece.Call; call != nil {
			a.parts = append(a.close(), Part{Call: &Call{ID: call.ID, Name: call.Name, Input: string(call.Args)}, Native: piece.Signature})
		}
		if piece.Text == nil {
			continue
		}
		if last := len(a.parts) - 1; last < 0 || a.parts[last].Call != nil || a.parts[last].Thinking != piece.Thought {
			a.parts = append(a.close(), Part{Thinking: piece.Thought})
		}
		if a.text.WriteString(*piece.Text); piece.Signature != nil {
			a.parts[len(a.parts)-1].Native = piece.Signature
		}
		if !piece.Thought {
			onText(len(a.parts), *piece.Text)
		}
	}
}

// close gives the last part its text.
func (a *geminiAnswer) close() []Part {
	if a.text.Len() > 0 {
		a.parts[len(a.parts)-1].Text = a.text.String()
		a.text.Reset()
	}
	return a.parts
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
		"systemInstruction": geminiContent{Parts: []geminiPart{{Text: &request.System}}}, "contents": geminiContents(request), "generationConfig": config,
	}
	var functions []object
	for _, tool := range request.Tools {
		functions = append(functions, object{"name": tool.Name, "description": tool.Description, "parametersJsonSchema": json.RawMessage(tool.Schema)})
	}
	if functions != nil {
		body["tools"] = []object{{"functionDeclarations": functions}}
	}
	return body
}

// geminiContents has all results of one answer in one content, and their images in the next.
func geminiContents(request Request) (contents []geminiContent) {
	ids, names := newCallIDs(request.author()), callNames(request.Messages)
	idOf := func(id string) string {
		if request.Model.Compat.Allows("requiresToolCallId") {
			return id
		}
		return ""
	}
	var results, images []geminiPart
	add := func(role string, parts ...geminiPart) {
		if results != nil {
			contents = append(contents, geminiContent{"user", results})
		}
		if images != nil {
			contents = append(contents, geminiContent{"user", append(images, geminiPart{Text: new(imagesCaption)})})
		}
		if results, images = nil, nil; len(parts) > 0 {
			contents = append(contents, geminiContent{role, parts})
		}
	}

	for _, message := range request.Messages {
		switch message.Role {
		case Assistant:
			add("model", geminiAnswerParts(message, ids, idOf)...)
		case ToolResult:
			response := object{"output": message.Text}
			if message.Failed {
				response = object{"error": message.Text}
			}
			results = append(results, geminiPart{Result: &geminiFunction{ID: idOf(ids.byUse[message.UseID]), Name: names[message.UseID], Response: response}})
			for _, image := range message.Images {
				images = append(images, geminiPart{Image: &image})
			}
		default:
			add("user", geminiPart{Text: &message.Text})
		}
	}
	add("user")
	return contents
}

func geminiAnswerParts(message Message, ids callIDs, idOf func(string) string) (parts []geminiPart) {
	own := message.Author == ids.author
	if message.Said() == "" && len(message.Calls()) == 0 {
		return nil
	}
	for _, part := range message.Parts {
		var sent geminiPart
		if own {
			sent.Signature = part.Native
		}
		switch {
		case part.Call != nil:
			sent.Call = &geminiFunction{ID: idOf(ids.assign(message, part.Call)), Name: engine.FitToolName(part.Call.Name), Args: part.Call.Object()}
		case sent.Signature != nil || part.Text != "" && !part.Thinking:
			sent.Text, sent.Thought = &part.Text, part.Thinking
		default:
			continue
		}
		parts = append(parts, sent)
	}
	return parts
}
