package events

// Answer finds a Turn's final answer among its events: the last message that no tool call follows.
// Its zero value has seen no event.
type Answer struct{ Text string }

// Add takes the Turn's next event.
func (a *Answer) Add(event Event) {
	switch event.Type {
	case AgentMessage:
		a.Text = event.Text()
	case ToolUse:
		a.Text = ""
	}
}
