package llm

import (
	"cmp"
	"encoding/json"
	"maps"

	"github.com/piloop/piloop/pkg/engine"
)

// thinkingFields are where servers put thinking, which is no part of OpenAI's own API.
var thinkingFields = []string{"reasoning_content", "reasoning", "reasoning_text"}

// thinkingOrigin records the form in which thinking arrived, because it must be sent back in the same form.
type thinkingOrigin struct {
	Field string `json:"field,omitempty"`
	// Details are OpenRouter's, with the signatures of the model behind it.
	Details []object `json:"details,omitempty"`
}

// detailTextFields name the field with the text, for the types of detail that arrive in pieces.
var detailTextFields = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary"}

// add joins the pieces of each detail, because its signature covers all of it.
func (o *thinkingOrigin) add(details string) {
	var pieces []object
	if details == "" || json.Unmarshal([]byte(details), &pieces) != nil {
		return
	}
	for _, piece := range pieces {
		kind, _ := piece["type"].(string)
		field := detailTextFields[kind]
		detail := o.unsignedDetail(kind)
		if field == "" || detail == nil {
			o.Details = append(o.Details, piece)
			continue
		}
		before, _ := detail[field].(string)
		more, _ := piece[field].(string)
		maps.Copy(detail, piece)
		detail[field] = before + more
	}
}

// unsignedDetail returns the last detail if it has this type and no signature yet, and otherwise nil.
func (o *thinkingOrigin) unsignedDetail(kind string) object {
	if len(o.Details) == 0 {
		return nil
	}
	last := o.Details[len(o.Details)-1]
	signed := last["signature"] != nil && last["signature"] != ""
	if last["type"] != kind || signed {
		return nil
	}
	return last
}

// originalThinking returns the fields in which the thinking arrived.
func originalThinking(part Part) object {
	var origin thinkingOrigin
	_ = json.Unmarshal(part.Native, &origin) // It was encoded from a thinkingOrigin.
	if origin.Details != nil {
		return object{"reasoning_details": origin.Details}
	}
	return object{origin.Field: part.Text}
}

// thinkingFieldsOf returns the fields that tell a reasoning model how much to think.
func thinkingFieldsOf(request Request) object {
	compat := request.Model.Compat
	effort := request.effort()
	if !request.thinks() {
		effort = request.Model.LevelWord(engine.ThinkingOff, "")
	}
	fields, takesEffort := thinkingFormatFields(request, effort)
	if takesEffort && compat.Allows("supportsReasoningEffort") {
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

// thinkingFormatFields returns the fields of the server's own format, and whether reasoning_effort goes with them.
func thinkingFormatFields(request Request, effort string) (fields object, takesEffort bool) {
	compat := request.Model.Compat
	thinks := request.thinks()
	state := "disabled"
	if thinks {
		state = "enabled"
	}
	switch compat.Word("thinkingFormat") {
	case "zai":
		return object{"thinking": object{"type": state, "clear_thinking": false}}, thinks
	case "deepseek", "ant-ling":
		return object{"thinking": object{"type": state}}, thinks
	case "qwen":
		return object{"enable_thinking": thinks}, thinks
	case "together":
		return object{"reasoning": object{"enabled": thinks}}, thinks
	case "openrouter":
		return object{"reasoning": object{"effort": cmp.Or(effort, "none")}}, false
	case "string-thinking":
		return object{"thinking": cmp.Or(effort, "none")}, false
	case "qwen-chat-template":
		return object{"chat_template_kwargs": object{"enable_thinking": thinks, "preserve_thinking": true}}, false
	case "chat-template":
		return object{"chat_template_kwargs": templateValues(request, compat["chatTemplateKwargs"], effort)}, false
	case "baseten":
		return object{"chat_template_args": templateValues(request, compat["chatTemplateArgs"], effort)}, thinks
	}
	return object{}, effort != ""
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
