// Package transcript writes events as a conversation that reads well in a terminal.
package transcript

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/events"
)

// Tool output and thinking are folded to this size. `-o jsonl` has all of it.
const (
	foldedLines    = 6
	foldedLineSize = 200
)

type style string

const (
	plain style = ""
	bold  style = "1"
	dim   style = "2"
	red   style = "31"
	cyan  style = "36"
)

// Writer renders the events of a Session, in order.
type Writer struct {
	out    io.Writer
	colour bool
	err    error

	// draft is what has been shown of the message that is being previewed.
	draft   strings.Builder
	draftID string
	// calls has the heading of each call that has no result yet. If several run at once, a heading is repeated above its result.
	calls map[string]string
	// shownID is the call whose heading is the last thing on the screen.
	shownID string
	totals  events.Totals
	printed bool
}

// NewWriter returns a Writer that uses colour if asked to.
func NewWriter(out io.Writer, colour bool) *Writer {
	return &Writer{out: out, colour: colour, calls: map[string]string{}}
}

// Write renders one event. Events that it does not know are skipped.
func (w *Writer) Write(record events.Record) error {
	event, err := record.Event()
	if err != nil {
		return err
	}
	if event.Type == events.ModelRequestEnd || event.Type == events.SubagentFinished {
		w.totals = w.totals.Plus(event.Spent())
	}
	if event.Type == events.PreviewDelta {
		w.preview(event)
	} else if !w.completeDraft(event) {
		w.render(event)
	}
	return w.err
}

func (w *Writer) preview(event events.Event) {
	if event.EventID != w.draftID {
		w.endDraft()
		w.draftID = event.EventID
		w.print("\n")
	}
	w.draft.WriteString(event.Delta.Content.Text)
	w.print(Safe(event.Delta.Content.Text))
}

// completeDraft shows the rest of a previewed message, and reports whether that is all to be done
// with the event. The stored message is the authority: if it differs, it is shown whole.
func (w *Writer) completeDraft(event events.Event) bool {
	if w.draftID == "" || event.Type == events.PreviewStart {
		return false
	}
	if event.Type == events.AgentThinking {
		return true // It is stored just before its message, which is already on the screen.
	}
	rest, continues := strings.CutPrefix(event.Text(), w.draft.String())
	continues = continues && event.ID == w.draftID
	if continues {
		w.draft.WriteString(rest)
		w.print(Safe(rest))
	}
	w.endDraft()
	return continues
}

func (w *Writer) endDraft() {
	if w.draftID != "" && !strings.HasSuffix(w.draft.String(), "\n") {
		w.print("\n")
	}
	w.draftID = ""
	w.draft.Reset()
}

func (w *Writer) render(event events.Event) {
	switch event.Type { // The other events say nothing to a reader.
	case events.UserMessage:
		w.prompt(event)
	case events.AgentMessage:
		w.paragraph(plain, "", "", event.Text())
	case events.AgentThinking:
		w.paragraph(dim, "thinking: ", "  ", fold(event.Text()))
	case events.ToolUse:
		w.toolUse(event)
	case events.ToolConfirmation:
		w.lines(dim, "  · ", "    ", strings.TrimSpace("Decided: "+event.Result+". "+event.DenyMessage))
	case events.ToolResult:
		w.result(event)
	case events.SubagentStarted:
		w.paragraph(cyan, "  ↳ ", "", event.Subagent.Agent+", as session/"+event.Subagent.Session)
		w.shownID = ""
	case events.SubagentFinished:
		w.patches(event.Subagent.Patches)
	case events.Verification:
		w.paragraph(cyan, "● ", "  ", "verify "+fold(Subject(event.Input)))
		w.output(event, foldEnd)
	case events.ContextCompacted:
		w.paragraph(dim, "· ", "", "The conversation was compacted.")
	case events.ContinuityNotice, events.TurnsLost, events.Notice:
		w.paragraph(dim, "· ", "  ", event.Text())
	case events.SessionError:
		w.failure(event.Error)
	case events.StatusIdle:
		w.footer(event)
	}
}

func (w *Writer) prompt(event events.Event) {
	if event.SteeredBy == "" { // A new Turn begins.
		w.totals = events.Totals{}
	}
	w.paragraph(bold, "> ", "> ", event.Text())
}

func (w *Writer) toolUse(event events.Event) {
	w.calls[event.ID] = event.Name + " " + fold(Subject(event.Input))
	w.call(event.ID)
	if event.Permission == events.Ask { // The arguments are not folded, because the user must see all that they approve.
		hint := fmt.Sprintf("This needs a decision: piloop approve turn/%s %s (or deny)", event.Turn, event.ID)
		w.lines(bold, "  ? ", "    ", event.Arguments()+"\n"+hint)
	}
}

func (w *Writer) patches(files []string) {
	if files != nil {
		w.lines(dim, "  ↳ its changes are in ", "", strings.Join(files, ", "))
	}
}

func (w *Writer) call(id string) {
	w.paragraph(cyan, "● ", "  ", w.calls[id])
	w.shownID = id
}

func (w *Writer) result(event events.Event) {
	if _, known := w.calls[event.ToolUseID]; known && w.shownID != event.ToolUseID {
		w.call(event.ToolUseID)
	}
	delete(w.calls, event.ToolUseID)
	w.shownID = ""
	w.output(event, fold)
}

func (w *Writer) output(event events.Event, shorten func(string) string) {
	text := shorten(cmp.Or(event.Text(), "(no output)"))
	if event.Failed() {
		w.lines(red, "  ✗ ", "  │ ", text)
	} else {
		w.lines(dim, "  │ ", "  │ ", text)
	}
}

func (w *Writer) failure(failure *events.Error) {
	if failure.RetryStatus == events.Retrying {
		w.paragraph(dim, "· going on after: ", "  ", fold(failure.Message))
	} else {
		w.paragraph(red, "✗ ", "  ", failure.Code+": "+failure.Message)
	}
}

func (w *Writer) footer(event events.Event) {
	look := dim
	if event.StopReason.Code != reason.Completed {
		look = red
	}
	requests := "requests"
	if w.totals.Requests == 1 {
		requests = "request"
	}
	text := fmt.Sprintf("turn/%s %s · %d %s · %d tokens in, %d out",
		event.Turn, event.StopReason.Code, w.totals.Requests, requests, w.totals.TotalInput(), w.totals.OutputTokens)
	if w.totals.Priced {
		text += fmt.Sprintf(" · $%.4f", w.totals.CostUSD)
	}
	if w.totals.Estimated {
		text += " (estimated)"
	}
	w.paragraph(look, "— ", "", text)
}

func (w *Writer) paragraph(look style, first, rest, text string) {
	if w.printed {
		w.print("\n")
	}
	w.lines(look, first, rest, text)
}

func (w *Writer) lines(look style, first, rest, text string) {
	text = first + strings.ReplaceAll(strings.TrimRight(Safe(text), "\n"), "\n", "\n"+rest)
	if w.colour && look != plain {
		text = "\x1b[" + string(look) + "m" + text + "\x1b[0m"
	}
	w.print(text + "\n")
}

func (w *Writer) print(text string) {
	w.printed = true
	if w.err == nil {
		_, w.err = io.WriteString(w.out, text)
	}
}

// Subject picks what a reader wants to know of a call.
func Subject(input json.RawMessage) string {
	type task struct{ Agent string }
	var known struct {
		Command, Pattern, Path, Agent string
		Tasks, Chain                  []task
	}
	_ = json.Unmarshal(input, &known) // Input of any other shape is shown as it is.
	agents := func(tasks []task, between string) string {
		names := make([]string, len(tasks))
		for i := range tasks {
			names[i] = tasks[i].Agent
		}
		return strings.Join(names, between)
	}
	target := strings.TrimSpace(known.Command + known.Pattern + " " + known.Path)
	return cmp.Or(target, known.Agent, agents(known.Tasks, ", "), agents(known.Chain, " → "), string(input))
}

// foldEnd keeps the end of a long text, where a test run has its summary.
func foldEnd(text string) string {
	const shown = 40
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if hidden := len(lines) - shown; hidden > 1 {
		lines = append([]string{fmt.Sprintf("… %d earlier lines", hidden)}, lines[hidden:]...)
	}
	return strings.Join(lines, "\n")
}

// fold keeps the beginning of a long text, and says what it left out.
func fold(text string) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if hidden := len(lines) - foldedLines; hidden > 1 {
		lines = append(lines[:foldedLines], fmt.Sprintf("… %d more lines", hidden))
	}
	for i, line := range lines {
		if len(line) > foldedLineSize {
			lines[i] = clip.Head(line, foldedLineSize) + "…"
		}
	}
	return strings.Join(lines, "\n")
}
