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
	return r.Model.API == engine.AnthropicMessages && compat.Has("supportsMidConvoSystemMessages") && compat.Has("supportsMidConvoToolChanges")
}

func askMessages(ctx context.Context, request Request, reply *Reply) error {
	service := anthropic.NewMessageService(option.WithBaseURL(request.Model.BaseURL+"/"), option.WithAPIKey(request.Model.APIKey),
		option.WithHTTPClient(relay), option.WithMaxRetries(0))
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
		switch event := stream.Current(); event.Delta.Type {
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
	} else if stream.Err() != nil {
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

// seal is what makes a block of thinking valid: its signature, or all of it in cipher.
type seal struct {
	Signature string `json:"signature,omitempty"`
	Data      string `json:"data,omitempty"`
}

func partOf(block anthropic.ContentBlockUnion, streamed string) Part {
	switch block.Type {
	case "thinking", "redacted_thinking":
		native, _ := json.Marshal(seal{block.Signature, block.Data}) // Strings always encode.
		return Part{Thinking: true, Text: block.Thinking + streamed, Native: native}
	case "tool_use":
		return Part{Call: &Call{ID: block.ID, Name: block.Name, Input: cmp.Or(streamed, string(block.Input))}}
	}
	return Part{Text: block.Text + streamed}
}

// prefix is a checksum of the beginning of a request. Claude refuses thinking that comes after
// anything but what it was written after, as a compaction or a changed tool would make it.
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
		if p = p.plus(part.Text); part.Call != nil {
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
		// The prompt has another beginning once any tool is deferred, as an added one is.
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
	params.Messages = list.close()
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
			l.done = append(l.close(), anthropic.NewAssistantMessage(blocks...))
		}
	case ToolResult:
		result := anthropic.NewToolResultBlock(l.ids.byUse[message.UseID], message.Text, message.Failed)
		for _, image := range message.Images {
			block := anthropic.NewImageBlockBase64(image.MIMEType, base64.StdEncoding.EncodeToString(image.Data))
			result.OfToolResult.Content = append(result.OfToolResult.Content, anthropic.ToolResultBlockParamContentUnion{OfImage: block.OfImage})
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
		l.edits = append(l.edits, object{"type": "tool_addition", "tool": object{"type": "tool_definition", "definition": anthropicTool(tool)}})
	}
}

func (l *anthropicMessages) answer(message Message) (blocks []anthropic.ContentBlockParamUnion) {
	if strings.TrimSpace(message.Said()) == "" && len(message.Calls()) == 0 {
		return nil
	}
	for _, part := range message.Parts {
		var sealed seal
		_ = json.Unmarshal(part.Native, &sealed) // Most parts have none.
		switch {
		case part.Call != nil:
			blocks = append(blocks, anthropic.NewToolUseBlock(l.ids.assign(message, part.Call), part.Call.Object(), engine.FitToolName(part.Call.Name)))
		case sealed.Data != "":
			blocks = append(blocks, anthropic.NewRedactedThinkingBlock(sealed.Data))
		case sealed.Signature != "":
			blocks = append(blocks, anthropic.NewThinkingBlock(sealed.Signature, part.Text))
		case !part.Thinking && strings.TrimSpace(part.Text) != "":
			blocks = append(blocks, anthropic.NewTextBlock(part.Text))
		}
	}
	return blocks
}

// markCache marks the end of this request and that of the one before, which the provider looks for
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

func (l *anthropicMessages) close() []anthropic.MessageParam {
	if l.input != nil {
		l.done = append(l.done, anthropic.NewUserMessage(l.input...))
	}
	if l.edits != nil {
		l.done = append(l.done, param.Override[anthropic.MessageParam](object{"role": "system", "content": l.edits}))
	}
	l.input, l.edits = nil, nil
	return l.done
}
