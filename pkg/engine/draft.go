package engine

import (
	"github.com/piloop/piloop/internal/text/markup"
	"github.com/piloop/piloop/pkg/events"
)

// ParagraphBreak stands between the blocks of a message.
const ParagraphBreak = "\n\n"

// Draft is the message that a model is writing. Its zero value is an empty one.
type Draft struct {
	id       string
	block    int
	stripper markup.Stripper
}

// Write previews the next piece of one of its blocks of text.
func (d *Draft) Write(sink Sink, block int, text string) {
	switch {
	case text == "":
		return
	case d.id == "":
		d.id = events.NewID()
	case d.block != block:
		text = ParagraphBreak + text
	}
	d.block = block
	sink.Preview(d.id, d.stripper.Push(text))
}

// Finish returns the events for the whole message.
func (d *Draft) Finish(sink Sink, thinking, text string) []events.Event {
	if d.id == "" {
		d.id = events.NewID()
	}
	sink.Preview(d.id, d.stripper.Flush())
	thinking = markup.Strip(thinking)
	text = markup.Strip(text)
	var all []events.Event
	if thinking != "" {
		all = append(all, events.NewText(events.AgentThinking, thinking))
	}
	if text != "" {
		answer := events.NewText(events.AgentMessage, text)
		answer.ID = d.id
		all = append(all, answer)
	}
	return all
}
