package dashboard

import (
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

func newTurn(name string, phase v1alpha1.TurnPhase, age time.Duration) v1alpha1.Turn {
	return v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, CreationTimestamp: metav1.NewTime(noon.Add(-age))},
		Spec:       v1alpha1.TurnSpec{SessionName: "demo", Prompt: "Fix the " + name + " parser."},
		Status:     v1alpha1.TurnStatus{Phase: phase, Usage: &v1alpha1.Usage{InputTokens: 100}},
	}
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

var _ = Describe("A diff", func() {
	DescribeTable("sums up a file", func(patch string, expected fileDiff) {
		var parsed diff
		parsed.add("app", patch)
		Expect(parsed.Files).To(HaveLen(1))
		parsed.Files[0].Lines = nil
		Expect(*parsed.Files[0]).To(Equal(expected))
	},
		Entry("whose lines look like headers", "diff --git a/x y b/x y\n--- a/x y\n+++ b/x y\n@@ -1 +1,2 @@\n--- a\n+++ b\n+c\n",
			fileDiff{Path: "app/x y", Added: 2, Removed: 1}),
		Entry("that is new and binary", "diff --git a/x b/x\nnew file mode 100644\nGIT binary patch\nliteral 1\n",
			fileDiff{Path: "app/x", Note: "new, binary"}),
		Entry("with a quoted name", `diff --git "a/\303\251" "b/\303\251"`+"\n", fileDiff{Path: "app/é"}))

	It("is cut at its limit of lines", func() {
		var parsed diff
		parsed.add("", "diff --git a/x b/x\n@@ -0,0 +1 @@\n"+strings.Repeat("+a\n", maxDiffLines))
		Expect(parsed.Cut).To(BeTrue())
		Expect(parsed.Files[0].Lines).To(HaveLen(maxDiffLines - 1))
	})
})

var _ = DescribeTable("A call's arguments", func(input string, expected ...argument) {
	Expect(argumentsOf(input, 100)).To(Equal(expected))
},
	Entry("have the path first", `{"content":"a\nb","path":"x"}`, argument{" path", "x"}, argument{" content", "a\nb"}),
	Entry("are flattened", `{"edits":[{"line":3}]}`, argument{" edits 1 line", "3"}),
	Entry("stay as they are if they are no object", `[1]`, argument{"arguments", "[1]"}))

var _ = DescribeTable("The overview lists Turns", func(query string, expected ...string) {
	turns := []v1alpha1.Turn{
		newTurn("old", v1alpha1.TurnSucceeded, time.Hour),
		newTurn("waiting", v1alpha1.TurnPending, 2*time.Hour),
		newTurn("new", v1alpha1.TurnFailed, time.Minute),
		newTurn("running", v1alpha1.TurnRunning, 3*time.Hour),
	}
	values, err := url.ParseQuery(query)
	Expect(err).NotTo(HaveOccurred())
	var names []string
	for _, row := range filterOf(values).turns(turns) {
		names = append(names, row.Name)
	}
	Expect(names).To(HaveExactElements(expected))
},
	Entry("with the active first, and then the latest", "", "running", "waiting", "new", "old"),
	Entry("in one phase", "phase=Failed", "new"),
	Entry("in one namespace", "namespace=other"),
	Entry("that have every word, in any case", "text=PARSER+old", "old"))

var _ = It("charts the Turns in its range, and does not count a child's tokens twice", func() {
	series := newTimeSeries("hour", noon)
	series.add(turnRow{new(newTurn("parent", v1alpha1.TurnFailed, time.Minute))}, false)
	series.add(turnRow{new(newTurn("child", v1alpha1.TurnSucceeded, time.Minute))}, true)
	series.add(turnRow{new(newTurn("earlier", v1alpha1.TurnSucceeded, 2*time.Hour))}, false)
	Expect(series.charts()).To(HaveExactElements(
		And(HaveField("Total", "2"), HaveField("Aside", "1 failed")),
		HaveField("Total", "100"),
		HaveField("Aside", "no prices in Settings")))
})

var _ = It("draws an open span of a running Turn up to the present", func() {
	at := func(second time.Duration, event events.Event) entry {
		event.ProcessedAt = noon.Add(second * time.Second)
		return entry{Event: event}
	}
	request := events.New(events.ModelRequestStart)
	w := window{Entries: []entry{
		at(0, request),
		at(1, events.NewRequestEnd(request.ID, events.Usage{InputTokens: 1, CacheReadTokens: 2, OutputTokens: 4}, false)),
		at(2, events.NewToolUse("bash", []byte(`{"command":"make"}`))),
	}}
	Expect(newTimeline(&v1alpha1.Turn{}, w, noon.Add(4*time.Second)).Spans).To(HaveExactElements(
		And(HaveField("Detail", "3 in, 4 out"), HaveField("Open", false), HaveField("X", 0.0), HaveField("Width", 25.0)),
		And(HaveField("Detail", "make"), HaveField("Open", true), HaveField("X", 50.0), HaveField("Width", 50.0))))
})

var _ = DescribeTable("A Session's page offers steering", func(engine string, phase v1alpha1.TurnPhase, expected bool) {
	session := &v1alpha1.Session{Status: v1alpha1.SessionStatus{Engine: engine}}
	page := sessionPage{sessionRow: sessionRow{Session: session}, Open: tableOf([]turnRow{{new(newTurn("t", phase, 0))}}, 1)}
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
	Entry("not for a wait that ends by itself", reason.WorkspacePending, true, 0),
	Entry("not for a silent node that has its own alert", reason.NodeUnreachable, true, 0),
	Entry("for a silent node that the user cannot see", reason.NodeUnreachable, false, 1))
