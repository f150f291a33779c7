package llm

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

func (r Request) editsTools() bool {
	compat := r.Model.Compat
	return r.Model.API == engine.AnthropicMessages &&
		compat.Has("supportsMidConvoSystemMessages") && compat.Has("supportsMidConvoToolChanges")
}

func sendMessages(ctx context.Context, request Request, reply *Reply) error {
	service := anthropic.NewMessageService(option.WithBaseURL(request.Model.BaseURL+"/"), option.WithAPIKey(request.Model.APIKey),
		option.WithHTTPClient(relayClient), option.WithMaxRetries(0))
	params, before := messagesParams(request)
	var options []option.RequestOption
	if request.changesToolsInPlace() {
		options = append(options, option.WithHeaderAdd("anthropic-beta", "inline-tools-2026-09-15"))
	}
	if request.thinks() && !request.Model.Compat.Has("forceAdaptiveThinking") {
		options = append(options, option.WithHeaderAdd("anthropic-beta", "interleaved-thinking-2025-05-14"))
	}
	if header := request.affinityHeader(); header != "" {
		options = append(options, option.WithHeader(header, request.CacheKey))
	}
	stream := service.NewStreaming(ctx, params, options...)
	defer stream.Close()

	var whole anthropic.Message
	// Accumulate would copy all the text so far for each piece.
	texts := map[int64][]string{}
	for stream.Next() {
		event := stream.Current()
		switch event.Delta.Type {
		case "text_delta":
			texts[event.Index] = append(texts[event.Index], event.Delta.Text)
			request.OnText(int(event.Index), event.Delta.Text)
		case "thinking_delta":
			texts[event.Index] = append(texts[event.Index], event.Delta.Thinking)
		case "input_json_delta":
			texts[event.Index] = append(texts[event.Index], event.Delta.PartialJSON)
		default:
			if err := whole.Accumulate(event); err != nil {
				return &Failure{Message: err.Error()}
			}
		}
	}
	reply.Usage = events.Usage{
		InputTokens: whole.Usage.InputTokens, OutputTokens: whole.Usage.OutputTokens,
		CacheReadTokens: whole.Usage.CacheReadInputTokens, CacheWriteTokens: whole.Usage.CacheCreationInputTokens,
	}
	if refusal, ok := errors.AsType[*anthropic.Error](stream.Err()); ok {
		return &Failure{Status: refusal.StatusCode, Message: cmp.Or(refusal.RawJSON(), refusal.Error())}
	}
	if stream.Err() != nil {
		return &Failure{Message: stream.Err().Error()}
	}

	for i, block := range whole.Content {
		reply.Parts = append(reply.Parts, partOf(block, strings.Join(texts[int64(i)], "")))
	}
	reply.Binding = before.with(reply.Message).sum
	if whole.StopReason == "" {
		return errIncomplete
	}
	reply.CutOff = whole.StopReason == anthropic.StopReasonMaxTokens
	return nil
}

// thinkingProof is what makes a block of thinking valid: its signature, or its encrypted content.
type thinkingProof struct {
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

func partOf(block anthropic.ContentBlockUnion, streamed string) Part {
	switch block.Type {
	case "thinking", "redacted_thinking":
		native, _ := json.Marshal(thinkingProof{block.Signature, block.Data}) // Strings always encode.
		return Part{Thinking: true, Text: block.Thinking + streamed, Native: native}
	case "tool_use":
		return Part{Call: &Call{ID: block.ID, Name: block.Name, Input: cmp.Or(streamed, string(block.Input))}}
	}
	return Part{Text: block.Text + streamed}
}

// prefix is a checksum of the beginning of a request. Claude refuses earlier thinking if anything before it has
// changed, as it does with a compaction or a changed tool.
type prefix struct{ sum uint32 }

func (p prefix) plus(texts ...string) prefix {
	for _, text := range texts {
		p.sum = crc32.Update(p.sum, crc32.IEEETable, []byte(text))
	}
	return p
}

func (p prefix) with(message Message) prefix {
	p = p.plus(string(message.Role), message.Text)
	for _, part := range message.Parts {
		p = p.plus(part.Text)
		if part.Call != nil {
			p = p.plus(part.Call.Input)
		}
	}
	return p
}

func messagesParams(request Request) (anthropic.MessageNewParams, prefix) {
	params := anthropic.MessageNewParams{
		Model: request.Model.ID, MaxTokens: request.MaxTokens, System: []anthropic.TextBlockParam{{Text: request.System}},
	}
	for _, tool := range request.topTools() {
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: anthropicTool(tool)})
	}
	if request.editsTools() && len(params.Tools) > 0 {
		// A tool that is added later is deferred, and the first deferred tool changes the beginning of the prompt.
		// Declaring one from the start keeps the cache valid.
		spare := anthropicTool(Tool{Name: "unused", Description: "Never call this.", Schema: `{"type":"object"}`})
		spare.DeferLoading = anthropic.Bool(true)
		params.Tools = append(params.Tools, anthropic.ToolUnionParam{OfTool: spare})
	}
	switch {
	case request.forbidsThinking():
		params.Thinking.OfDisabled = &anthropic.ThinkingConfigDisabledParam{}
	case !request.thinks():
	case request.Model.Compat.Has("forceAdaptiveThinking"):
		params.Thinking.OfAdaptive = &anthropic.ThinkingConfigAdaptiveParam{Display: anthropic.ThinkingConfigAdaptiveDisplaySummarized}
		params.OutputConfig.Effort = anthropic.OutputConfigEffort(strings.Replace(request.effort(), "minimal", "low", 1))
	case request.thinkingBudget() > 0:
		params.Thinking.OfEnabled = &anthropic.ThinkingConfigEnabledParam{BudgetTokens: request.thinkingBudget()}
	}

	list := anthropicMessages{ids: newCallIDs(request.author()), editsTools: request.changesToolsInPlace()}
	before := prefix{}.plus(request.author(), request.System, fmt.Sprint(request.topTools()))
	for _, message := range request.Messages {
		if message.Role == Assistant && before.with(message).sum != message.Binding {
			message.Parts = slices.DeleteFunc(slices.Clone(message.Parts), func(part Part) bool { return part.Thinking })
		}
		before = before.with(message)
		list.add(message)
	}
	if request.CacheKey != "" {
		params.System[0].CacheControl = anthropic.NewCacheControlEphemeralParam()
		list.markCache()
	}
	list.flush()
	params.Messages = list.done
	return params, before
}

func anthropicTool(tool Tool) *anthropic.ToolParam {
	return &anthropic.ToolParam{
		Name: tool.Name, Description: anthropic.String(tool.Description),
		InputSchema: param.Override[anthropic.ToolInputSchemaParam](json.RawMessage(tool.Schema)),
	}
}

// anthropicMessages joins all that stands between two answers into one user message.
type anthropicMessages struct {
	ids        callIDs
	editsTools bool

	done  []anthropic.MessageParam
	input []anthropic.ContentBlockParamUnion
	// edits follow the input, which is the only place for a system message.
	edits []object
}

type object = map[string]any

func (l *anthropicMessages) add(message Message) {
	switch message.Role {
	case Assistant:
		if blocks := l.answer(message); len(blocks) > 0 {
			l.flush()
			l.done = append(l.done, anthropic.NewAssistantMessage(blocks...))
		}
	case ToolResult:
		result := anthropic.NewToolResultBlock(l.ids.byUse[message.UseID], message.Text, message.Failed)
		for _, image := range message.Images {
			block := anthropic.NewImageBlockBase64(image.MIMEType, base64.StdEncoding.EncodeToString(image.Data))
			content := anthropic.ToolResultBlockParamContentUnion{OfImage: block.OfImage}
			result.OfToolResult.Content = append(result.OfToolResult.Content, content)
		}
		l.input = append(l.input, result)
	default:
		l.input = append(l.input, anthropic.NewTextBlock(message.Text))
	}
	if !l.editsTools {
		return
	}
	for _, name := range message.Removed {
		l.edits = append(l.edits, object{"type": "tool_removal", "tool": object{"type": "tool_reference", "name": name}})
	}
	for _, tool := range message.Added {
		definition := object{"type": "tool_definition", "definition": anthropicTool(tool)}
		l.edits = append(l.edits, object{"type": "tool_addition", "tool": definition})
	}
}

func (l *anthropicMessages) answer(message Message) []anthropic.ContentBlockParamUnion {
	if strings.TrimSpace(message.AnswerText()) == "" && len(message.Calls()) == 0 {
		return nil
	}
	var blocks []anthropic.ContentBlockParamUnion
	for _, part := range message.Parts {
		var proof thinkingProof
		_ = json.Unmarshal(part.Native, &proof) // Most parts have none.
		switch {
		case part.Call != nil:
			id := l.ids.assign(message, part.Call)
			blocks = append(blocks, anthropic.NewToolUseBlock(id, part.Call.Object(), engine.FitToolName(part.Call.Name)))
		case proof.Data != "":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(proof.Data))
		case proof.Signature != "":
			blocks = append(blocks, anthropic.NewThinkingBlock(proof.Signature, part.Text))
		case !part.Thinking && strings.TrimSpace(part.Text) != "":
			blocks = append(blocks, anthropic.NewTextBlock(part.Text))
		}
	}
	return blocks
}

// markCache marks the end of this request and the end of the previous request, which the provider looks for
// only a few blocks back.
func (l *anthropicMessages) markCache() {
	mark := func(blocks []anthropic.ContentBlockParamUnion) {
		*blocks[len(blocks)-1].GetCacheControl() = anthropic.NewCacheControlEphemeralParam()
	}
	mark(l.input)
	for _, earlier := range slices.Backward(l.done) {
		if earlier.OfUser != nil {
			mark(earlier.OfUser.Content)
			break
		}
	}
}

// flush turns the pending input and edits into messages.
func (l *anthropicMessages) flush() {
	if l.input != nil {
		l.done = append(l.done, anthropic.NewUserMessage(l.input...))
	}
	if l.edits != nil {
		l.done = append(l.done, param.Override[anthropic.MessageParam](object{"role": "system", "content": l.edits}))
	}
	l.input = nil
	l.edits = nil
}
