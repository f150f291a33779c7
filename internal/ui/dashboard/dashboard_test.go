package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func newTurn(name string, phase v1alpha1.TurnPhase, age time.Duration) turnRow {
	return turnRow{Turn: &v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-age))},
		Spec:       v1alpha1.TurnSpec{SessionName: "demo", Prompt: "Fix the " + name + " parser."},
		Status:     v1alpha1.TurnStatus{Phase: phase, Usage: &v1alpha1.Usage{InputTokens: 100}},
	}}
}

var _ = DescribeTable("The guard", func(address, origin string, expected int) {
	request := httptest.NewRequest(http.MethodGet, address, nil)
	request.Header.Set("Origin", origin)
	response := httptest.NewRecorder()
	page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	(&Dashboard{base: "/TOKEN"}).guard(page).ServeHTTP(response, request)
	Expect(response).To(HaveHTTPStatus(expected))
	Expect(response).To(HaveHTTPHeaderWithValue("Content-Security-Policy", ContainSubstring("default-src 'none'")))
},
	Entry("admits the link", "http://127.0.0.1:80/TOKEN/", "", http.StatusOK),
	Entry("admits its own page on a forwarded port", "http://localhost:81/TOKEN/live", "http://localhost:81", http.StatusOK),
	Entry("refuses a wrong token", "http://127.0.0.1:80/TOKENS/", "", http.StatusUnauthorized),
	Entry("refuses another host name", "http://other.test:80/TOKEN/", "", http.StatusForbidden),
	Entry("refuses a page from another port", "http://127.0.0.1:80/TOKEN/", "http://127.0.0.1:81", http.StatusForbidden))

var _ = DescribeTable("Markdown", func(source string, expected types.GomegaMatcher) {
	Expect(string(markdown(source))).To(expected)
},
	Entry("is rendered", "**bold**", ContainSubstring("<strong>bold</strong>")),
	Entry("shows a tag as text", "<script>x</script>", ContainSubstring("&lt;script&gt;")),
	Entry("turns an image into a link", "![a](http://127.0.0.1/a.png)", And(ContainSubstring("Image: a"), Not(ContainSubstring("<img")))),
	Entry("drops a link that would run code", "[a](javascript:x)", Not(ContainSubstring("javascript"))),
	Entry("is left plain if it is very long", strings.Repeat("*", maxMarkdownBytes+1), HavePrefix("<pre>")))

var _ = Describe("A file's patch", func() {
	const header = "diff --git a/x b/x\n--- a/x\n+++ b/x\n"
	DescribeTable("is read", func(hunks string, expected ...patchLine) {
		Expect(parsePatch(header + "@@\n" + hunks).Lines[1:]).To(Equal(expected))
	},
		Entry("with lines that look like headers", "--- a\n+++ b\n",
			patchLine{Kind: "removed", Text: "--- a"}, patchLine{Kind: "added", Text: "+++ b"}),
		Entry("with its line ends", "-a\n+a\r\n", patchLine{Kind: "removed", Text: "-a"}, patchLine{Kind: "added", Text: "+a", CRLF: true}),
		Entry("without the files of a directory that has taken its name", "-a\ndiff --git a/x/y b/x/y\n@@\n",
			patchLine{Kind: "removed", Text: "-a"}),
		Entry("without a second header", "-a\n"+header+"@@\n", patchLine{Kind: "removed", Text: "-a"}, patchLine{Kind: "hunk", Text: "@@"}))

	It("is cut at its limit of lines", func() {
		Expect(parsePatch(header + "@@\n" + strings.Repeat("+a\n", maxPatchLines))).
			To(And(HaveField("Cut", true), HaveField("Lines", HaveLen(maxPatchLines))))
	})
})

var _ = DescribeTable("A call's arguments", func(input string, expected ...argument) {
	Expect(exactArguments(input)).To(Equal(expected))
},
	Entry("have the path first", `{"content":"a\nb","path":"x"}`,
		argument{Name: "path", Value: "x"}, argument{Name: "content", Value: "a\nb"}),
	Entry("keep every digit", `{"ids":[1234567890123456789]}`, argument{Name: "ids 1", Value: "1234567890123456789", Literal: true}),
	Entry("keep what is empty", `{"a":[],"b":{},"c":""}`, argument{Name: "c", Value: `""`, Literal: true},
		argument{Name: "b", Value: "{}", Literal: true}, argument{Name: "a", Value: "[]", Literal: true}),
	Entry("spell out what cannot be seen", `{"command":"ls\r\u200b\u00a0é"}`, argument{Name: "command", Value: `ls\x0d\u200b\u00a0é`}),
	Entry("stay as they are if they are no object", `[1]`, argument{Name: "arguments", Value: "[1]", Literal: true}))

func filterFor(query string) filter {
	values, err := url.ParseQuery(query)
	Expect(err).NotTo(HaveOccurred())
	return filterOf(values, noon)
}

var _ = DescribeTable("The overview lists Turns", func(query string, expected ...string) {
	rows, _ := pick(filterFor(query), []turnRow{
		newTurn("old", v1alpha1.TurnSucceeded, day-time.Second),
		newTurn("older", v1alpha1.TurnSucceeded, day+time.Second),
		newTurn("waiting", v1alpha1.TurnPending, 2*day),
		newTurn("new", v1alpha1.TurnFailed, time.Minute),
		newTurn("running", v1alpha1.TurnRunning, 3*time.Hour),
	})
	var names []string
	for _, row := range rows {
		names = append(names, row.Name)
	}
	Expect(names).To(HaveExactElements(expected))
},
	Entry("with the active first, and then the latest", "", "running", "waiting", "new", "old"),
	Entry("of the last hour, and the active", "range=hour", "running", "waiting", "new"),
	Entry("of any time", "range=all&phase=Succeeded", "old", "older"),
	Entry("in one phase", "phase=Failed", "new"),
	Entry("in one namespace", "namespace=other"),
	Entry("that have every word, in any case", "text=PARSER+old", "old"),
	Entry("by their namespace, phase and tokens", "text=team/+failed+100", "new"))

var _ = Describe("The charts", func() {
	entryOf := func(age time.Duration, usage v1alpha1.Usage) v1alpha1.LedgerEntry {
		return v1alpha1.LedgerEntry{Time: metav1.NewTime(noon.Add(-age)), Usage: usage}
	}
	ledgers := []v1alpha1.Ledger{{Entries: []v1alpha1.LedgerEntry{
		entryOf(day+time.Second, v1alpha1.Usage{InputTokens: 4000, CostUSD: "4"}),
		entryOf(day-time.Second, v1alpha1.Usage{InputTokens: 1000, CostUSD: "1"}),
		entryOf(time.Minute, v1alpha1.Usage{InputTokens: 200}),
	}}}
	child := newTurn("child", v1alpha1.TurnTimedOut, time.Minute)
	child.parent.Namespace, child.parent.Name = "team", "parent"
	turns := []turnRow{newTurn("parent", v1alpha1.TurnFailed, time.Minute), child}

	DescribeTable("show", func(query, tokens, cost, aside string) {
		f := filterFor(query)
		Expect(chartsOf(f, turns, f.ledgerEntries(ledgers))).To(HaveExactElements(
			And(HaveField("Total", "2"), HaveField("Aside", "1 failed, 1 timed out")),
			HaveField("Total", tokens),
			And(HaveField("Total", cost), HaveField("Aside", aside))))
	},
		Entry("what the Ledgers have in the range", "", "1200", "$1.00", "leaves out unpriced Turns"),
		Entry("all that they have", "range=all", "5200", "$5.00", "leaves out unpriced Turns"),
		Entry("the Turns, and a child's tokens once, for a filter by text", "text=parser", "100", "–", "no prices in Settings"))

	It("count a child whose parent is not listed", func() {
		Expect(chartsOf(filterFor(""), []turnRow{child}, nil)[1].Total).To(Equal("100"))
	})
})

var _ = Describe("A timeline", func() {
	at := func(second time.Duration, event events.Event) entry {
		event.ProcessedAt = noon.Add(second * time.Second)
		return entry{Event: event}
	}
	call := func(edit func(*events.Event)) events.Event {
		event := events.NewToolUse("bash", []byte(`{"command":"make"}`))
		edit(&event)
		return event
	}
	rows := func(entries ...entry) (all []string) {
		turn := turnRow{Turn: &v1alpha1.Turn{Spec: v1alpha1.TurnSpec{Verify: "true"}}}
		for _, s := range newTimeline(turn, window{Entries: entries}, noon.Add(10*time.Second)).Spans {
			all = append(all, strings.Join(strings.Fields(fmt.Sprintln(s.Kind, s.State, s.Outcome, s.Took(), s.AtMost)), " "))
		}
		return all
	}
	plain := func(*events.Event) {}

	It("draws a request, and verify after the last, up to the present", func() {
		request := events.New(events.ModelRequestStart)
		Expect(rows(at(0, request), at(1, events.NewRequestEnd(request.ID, events.Usage{}, false)))).
			To(HaveExactElements("model 1s false", "verify running 9s false"))
	})

	It("claims no time that the log lacks", func() {
		first, second, third := call(plain), call(plain), call(plain)
		Expect(rows(at(0, first), at(0, second), at(0, third), at(4, events.NewToolResult(first.ID, "", false)))).
			To(HaveExactElements("tool 4s true", "tool started 10s false", "tool started 10s false"))
	})

	It("keeps the wait for a decision, and for an earlier call, apart from a call's own time", func() {
		first := call(func(e *events.Event) { e.Permission = events.Ask })
		second := call(func(e *events.Event) { e.Permission, e.WaitsFor = events.Ask, first.ID })
		third := call(func(e *events.Event) { e.WaitsFor = second.ID })
		Expect(rows(at(0, first), at(0, second), at(0, third),
			at(3, events.NewToolConfirmation(first.ID, false, "")), at(3, events.NewToolResult(first.ID, "", true)))).
			To(HaveExactElements("approval 3s false", "tool denied 0s false",
				"approval needs approval 7s false", "tool queued 0s false", "tool queued 0s false"))
	})
})

var _ = DescribeTable("A Session's page offers steering", func(engine string, phase v1alpha1.TurnPhase, expected bool) {
	session := &v1alpha1.Session{Status: v1alpha1.SessionStatus{Engine: engine}}
	page := sessionPage{sessionRow: sessionRow{Session: session}, Open: tableOf([]turnRow{newTurn("t", phase, 0)}, 1)}
	Expect(page.Steerable()).To(Equal(expected))
},
	Entry("while a Turn runs on an engine that can steer", v1alpha1.EngineBuiltin, v1alpha1.TurnRunning, true),
	Entry("not while the Turn waits", v1alpha1.EngineBuiltin, v1alpha1.TurnPending, false),
	Entry("not on another engine", v1alpha1.EnginePi, v1alpha1.TurnRunning, false))

var _ = DescribeTable("A Session has an alert", func(code string, clusterScope bool, expected int) {
	var session v1alpha1.Session
	session.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: code},
		{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue, Reason: code},
	}
	d := &Dashboard{resources: &resourceCache{clusterScope: clusterScope}}
	Expect(d.sessionAlerts([]v1alpha1.Session{session})).To(HaveLen(expected))
},
	Entry("once for a cause that two conditions report", reason.ResumeRefused, true, 1),
	Entry("for a clone that has failed", reason.WorkspaceFailed, true, 1),
	Entry("not for a wait that ends by itself", reason.WorkspacePending, true, 0),
	Entry("not for a silent node that has its own alert", reason.NodeUnreachable, true, 0),
	Entry("for a silent node that the user cannot see", reason.NodeUnreachable, false, 1))
