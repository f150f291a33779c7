package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/respjson"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/scripted"
)

func logPath(session, query string) string {
	return v1alpha1.SubresourcePath("default", session, "log") + query
}

type page[E any] struct {
	Data []E     `json:"data"`
	Next *string `json:"next_page"`
}

func readPage[E any](session, query string) (p page[E]) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(shared.kubectl("get", "--raw", logPath(session, query))), &p)).To(Succeed())
	return p
}

func request(ctx context.Context, config *rest.Config, path, lastEventID string) *http.Response {
	GinkgoHelper()
	client, err := rest.HTTPClientFor(config)
	Expect(err).NotTo(HaveOccurred())
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Last-Event-ID", lastEventID)
	response, err := client.Do(request)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(response.Body.Close)
	return response
}

// nextEvent reads a stream with the SDK's own decoder and types.
func nextEvent(stream ssestream.Decoder) (event anthropic.BetaManagedAgentsStreamSessionEventsUnion, seq int64) {
	GinkgoHelper()
	Expect(stream.Next()).To(BeTrue())
	var ours events.Event
	Expect(json.Unmarshal(stream.Event().Data, &event)).To(Succeed())
	Expect(json.Unmarshal(stream.Event().Data, &ours)).To(Succeed())
	Expect(stream.Event().Type).To(Equal(event.Type))
	expectRequiredFields(event.AsAny())
	return event, ours.Seq
}

// expectRequiredFields checks an event against what its type in the SDK declares.
func expectRequiredFields(variant any) {
	GinkgoHelper()
	Expect(variant).NotTo(BeNil(), "the SDK knows the type")
	value := reflect.ValueOf(variant)
	for field := range value.Type().Fields() {
		if field.Tag.Get("api") == "required" {
			decoded := value.FieldByName("JSON").FieldByName(field.Name).Interface().(respjson.Field)
			Expect(decoded.Valid() || decoded.Raw() == respjson.Null).To(BeTrue(), "%T.%s", variant, field.Name)
		}
	}
}

var _ = everywhere("the log endpoint", func() {
	It("streams deltas while the model writes, and resumes from Last-Event-ID", func(ctx context.Context) {
		session := shared.newSession()
		hold := make(chan struct{})
		path := logPath(session.Name, "?follow=true&after=0")
		stream := ssestream.NewDecoder(request(ctx, shared.Config, path, ""))
		shared.send(session, script(scripted.Reply{Chunks: []string{"One, ", "two."}, Hold: hold}))

		var heard []string
		var previewID, text string
		for text != "One, two." {
			event, seq := nextEvent(stream)
			heard = append(heard, fmt.Sprint(seq, " ", event.Type))
			previewID += event.AsEventStart().Event.ID
			if event.Type == "event_delta" {
				Expect(event.AsEventDelta().EventID).To(Equal(previewID))
				text += event.AsEventDelta().Delta.Content.Text
			}
		}
		Expect(heard[:5]).To(
			Equal([]string{"1 user.message", "2 session.status_running", "3 span.model_request_start", "0 event_start", "0 event_delta"}))

		resumed := ssestream.NewDecoder(request(ctx, shared.Config, path, "3"))
		close(hold)
		for _, each := range []ssestream.Decoder{stream, resumed} {
			event, seq := nextEvent(each)
			Expect([]any{seq, event.ID, event.AsAgentMessage().Content[0].Text}).To(Equal([]any{int64(4), previewID, "One, two."}))
		}

		shared.kubectl("delete", "session", session.Name)
		for stream.Next() { // It must end, now that the Session is gone.
		}
		Expect(stream.Err()).NotTo(HaveOccurred())
	}, SpecTimeout(2*time.Minute))

	It("answers nobody without the token, like the rest of the server", func(ctx context.Context) {
		for _, token := range []string{"", "wrong"} {
			stranger := rest.AnonymousClientConfig(shared.Config)
			stranger.BearerToken = token
			for _, path := range []string{logPath("any", ""), "/apis/piloop.dev/v1alpha1/turns", "/piloop/server"} {
				Expect(request(ctx, stranger, path, "")).To(HaveHTTPStatus(http.StatusUnauthorized, http.StatusForbidden))
			}
		}
	})
}, "concurrent")

var _ = onBuiltin("the log endpoint", func() {
	It("serves events that the Anthropic SDK decodes, field by field", func() {
		prompt := script(
			scripted.Reply{Thinking: "Hm.", Chunks: []string{"Looking."}, Calls: scripted.Bash("echo no; exit 1").Calls, CacheTokens: 5},
			scripted.Refuse(401, "bad key"))
		turn := shared.converse(v1alpha1.SessionSpec{}, prompt, script())[0]
		all := readPage[anthropic.BetaManagedAgentsSessionEventUnion](turn.SessionKey().Name, "").Data
		for _, event := range all {
			expectRequiredFields(event.AsAny())
			Expect(event.ID).To(HavePrefix("sevt_"))
			Expect(event.ProcessedAt).To(BeTemporally("~", time.Now(), 10*time.Minute))
		}

		Expect(all[0].AsUserMessage().Content).To(HaveExactElements(And(HaveField("Type", "text"), HaveField("Text", prompt))))
		Expect(all[1].AsAny()).To(BeAssignableToTypeOf(anthropic.BetaManagedAgentsSessionStatusRunningEvent{}))
		Expect(all[3].AsAny()).To(BeAssignableToTypeOf(anthropic.BetaManagedAgentsAgentThinkingEvent{}))
		Expect(all[4].AsAgentMessage().Content[0].Text).To(Equal("Looking."))
		end := all[5].AsSpanModelRequestEnd()
		expectRequiredFields(end.ModelUsage)
		Expect(end).To(And(HaveField("ModelRequestStartID", all[2].AsSpanModelRequestStart().ID), HaveField("IsError", false)))
		Expect([]int64{end.ModelUsage.InputTokens, end.ModelUsage.OutputTokens, end.ModelUsage.CacheReadInputTokens}).
			To(Equal([]int64{100, 10, 5}))
		Expect(all[6].AsAgentToolUse()).
			To(And(HaveField("Name", "bash"), HaveField("Input", HaveKeyWithValue("command", "echo no; exit 1"))))
		Expect(all[7].AsAgentToolResult()).To(And(HaveField("ToolUseID", all[6].ID), HaveField("IsError", true),
			HaveField("Content", HaveExactElements(HaveField("Text", HavePrefix("no\n"))))))
		Expect(all[9].AsSpanModelRequestEnd().IsError).To(BeTrue())
		failure := all[10].AsSessionError().Error
		expectRequiredFields(failure.AsAny())
		Expect(failure).To(And(HaveField("Type", "model_request_failed_error"),
			HaveField("Message", ContainSubstring("bad key")), HaveField("RetryStatus.Type", "exhausted")))
		Expect(all[11].AsSessionStatusIdle().StopReason.Type).To(Equal("retries_exhausted"))
		Expect(all[len(all)-1].AsSessionStatusIdle().StopReason.Type).To(Equal("end_turn"))
	})

	It("pages by after, limit and turn", func() {
		turns := shared.converse(v1alpha1.SessionSpec{}, script(), script())
		session := turns[0].SessionKey().Name
		var seqs []int64
		for after := new("0"); after != nil; {
			p := readPage[events.Event](session, "?limit=4&after="+*after)
			Expect(p.Data).To(HaveLen(4))
			for _, event := range p.Data {
				seqs = append(seqs, event.Seq)
			}
			after = p.Next
		}
		Expect(seqs).To(Equal([]int64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}))
		Expect(readPage[events.Event](session, "?turn="+turns[1].Name).Data).To(And(HaveLen(6), HaveEach(HaveField("Turn", turns[1].Name))))
		Expect(shared.kubectl("get", "--raw", logPath(session, "?after=12"))).To(MatchJSON(`{"data":[],"next_page":null}`))
	})

	It("names what is wrong with a request", func() {
		session := shared.newSession().Name
		for query, words := range map[string]string{"?after=-1": "after must be", "?limit=x": "limit must be",
			"?limit=10001": "10000 or less", "?follow=yes": "true or false"} {
			Expect(fails(kubectl(shared.Host, "", "get", "--raw", logPath(session, query)))).To(have.Words("BadRequest", words))
		}
		Expect(fails(kubectl(shared.Host, "", "get", "--raw", logPath("nobody", "")))).To(have.Words("NotFound", `"nobody"`))
	})
})
