package llm

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/piloop/piloop/pkg/engine"
)

// thinkingFields are where servers put thinking, which is no part of OpenAI's own API.
var thinkingFields = []string{"reasoning_content", "reasoning", "reasoning_text"}

// thinkingOrigin is how thinking has come, which is how it must go back.
type thinkingOrigin struct {
	Field string `json:"field,omitempty"`
	// Details are OpenRouter's, with the signatures of the model behind it.
	Details []object `json:"details,omitempty"`
}

// add joins the pieces of one detail, whose signature is over all of it.
func (o *thinkingOrigin) add(details string) {
	var pieces []object
	if details == "" || json.Unmarshal([]byte(details), &pieces) != nil {
		return
	}
	for _, piece := range pieces {
		kind, _ := piece["type"].(string)
		field, last := map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}[kind], len(o.Details)-1
		if field == "" || last < 0 || o.Details[last]["type"] != kind || o.Details[last]["signature"] != nil && o.Details[last]["signature"] != "" {
			o.Details = append(o.Details, piece)
			continue
		}
		before, _ := o.Details[last][field].(string)
		more, _ := piece[field].(string)
		maps.Copy(o.Details[last], piece)
		o.Details[last][field] = before + more
	}
}

func thinkingAsItCame(part Part) object {
	var origin thinkingOrigin
	if _ = json.Unmarshal(part.Native, &origin); origin.Details != nil { // It was stored from one.
		return object{"reasoning_details": origin.Details}
	}
	return object{origin.Field: part.Text}
}

// thinkingFieldsOf returns the fields that tell a reasoning model how much to think. Servers have no one way for that.
func thinkingFieldsOf(request Request) object {
	compat, thinks := request.Model.Compat, request.thinks()
	effort, fields := request.effort(), object{}
	if !thinks {
		effort = request.Model.LevelWord(engine.ThinkingOff, "")
	}
	switched := map[bool]string{true: "enabled", false: "disabled"}[thinks]

	takesEffort := compat.Allows("supportsReasoningEffort") && thinks
	switch compat.Word("thinkingFormat") {
	case "zai":
		fields["thinking"] = object{"type": switched, "clear_thinking": false}
	case "deepseek", "ant-ling":
		fields["thinking"] = object{"type": switched}
	case "qwen":
		fields["enable_thinking"] = thinks
	case "together":
		fields["reasoning"] = object{"enabled": thinks}
	case "openrouter":
		fields["reasoning"], takesEffort = object{"effort": cmp.Or(effort, "none")}, false
	case "string-thinking":
		fields["thinking"], takesEffort = cmp.Or(effort, "none"), false
	case "qwen-chat-template":
		fields["chat_template_kwargs"], takesEffort = object{"enable_thinking": thinks, "preserve_thinking": true}, false
	case "chat-template":
		fields["chat_template_kwargs"], takesEffort = templateValues(request, compat["chatTemplateKwargs"], effort), false
	case "baseten":
		fields["chat_template_args"] = templateValues(request, compat["chatTemplateArgs"], effort)
	default:
		takesEffort = compat.Allows("supportsReasoningEffort") && effort != ""
	}
	if takesEffort {
		fields["reasoning_effort"] = effort
	}

	budgetField := compat.Word("thinkingTokenBudgetField")
	if compat.Has("supportsThinkingTokenBudget") {
		budgetField = cmp.Or(budgetField, "thinking_token_budget")
	}
	if budgetField != "" && request.thinkingBudget() > 0 {
		fields[budgetField] = request.thinkingBudget()
	}
	return fields
}

// templateValues fills in the variables among the arguments of a chat template.
func templateValues(request Request, arguments any, effort string) object {
	given, _ := arguments.(object)
	values := object{}
	for name, value := range given {
		variable, isVariable := value.(object)
		switch {
		case !isVariable:
			values[name] = value
		case !request.thinks() && variable["omitWhenOff"] == true:
		case variable["$var"] == "thinking.enabled":
			values[name] = request.thinks()
		case variable["$var"] == "thinking.budget":
			values[name] = request.thinkingBudget()
		case effort != "":
			values[name] = effort
		}
	}
	return values
}
