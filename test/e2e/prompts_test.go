package e2e

import (
	"fmt"

	"github.com/piloop/piloop/test/scripted"
)

type object = map[string]any

// script returns a new prompt, which the model answers with the replies.
func script(replies ...scripted.Reply) string { return model.On(unique("prompt")+".", replies...) }

// does returns a prompt that has the agent run the commands.
func does(commands string) string { return script(scripted.Bash(commands), scripted.Say("Done.")) }

// calling returns a prompt to which the model makes the calls, and then answers.
func calling(calls ...scripted.Reply) string { return script(append(calls, scripted.Say("Led."))...) }

// together joins the calls of the replies into one.
func together(replies ...scripted.Reply) (all scripted.Reply) {
	for _, reply := range replies {
		for _, call := range reply.Calls {
			call.ID = unique("call")
			all.Calls = append(all.Calls, call)
		}
	}
	return all
}

func cutOff(reply scripted.Reply) scripted.Reply {
	reply.CutOff = true
	return reply
}

func thinking(reply scripted.Reply) scripted.Reply {
	reply.Thinking = "Hm."
	return reply
}

// thinkingPrompt returns a prompt to which the model thinks, calls a tool, thinks again and answers.
func thinkingPrompt() string {
	return script(thinking(scripted.Bash("echo looked")), thinking(scripted.Say("Done.")))
}

// refusals lists the rules that requests have broken, from the one with this number on.
func refusals(first int) (broken []string) {
	for _, request := range model.AllRequests()[first:] {
		if request.Refusal != "" {
			broken = append(broken, request.Refusal)
		}
	}
	return broken
}

// attempts returns a script that tries each command, and prints the names of those that succeed.
func attempts(commands map[string]string) string {
	script := "echo tried\n"
	for name, command := range commands {
		script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo %q\n", command, name)
	}
	return script + "true"
}
