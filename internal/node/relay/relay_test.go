package relay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/scripted"
)

const (
	dummyKey = "sk-dummy-0123456789"
	hello    = `{"model":"m1","messages":[{"role":"user","content":"Go."}]}`
)

var (
	r        *Relay
	provider *scripted.Model
)

var _ = BeforeEach(func(ctx context.Context) {
	var err error
	r, err = Start(ctx)
	Expect(err).NotTo(HaveOccurred())
	r.firstDelay = time.Millisecond
	provider = scripted.Start()
	DeferCleanup(provider.Close)
	DeferCleanup(r.Close)
})

// turn is a route, with what it has told its Turn.
type turn struct {
	*Route
	mu              sync.Mutex
	limits, notices []string
}

func modelOf(api string) engine.Model {
	return engine.Model{Name: "main", ID: "m1", API: api, BaseURL: provider.URL(), APIKey: dummyKey, Retries: 1}
}

func serving(handler http.HandlerFunc) engine.Model {
	server := httptest.NewServer(handler)
	DeferCleanup(server.Close)
	DeferCleanup(server.CloseClientConnections)
	model := modelOf(engine.OpenAICompletions)
	model.BaseURL = server.URL
	return model
}

func open(model engine.Model) *turn {
	t := &turn{}
	note := func(list *[]string) func(string) {
		return func(text string) {
			t.mu.Lock()
			defer t.mu.Unlock()
			*list = append(*list, text)
		}
	}
	var err error
	t.Route, err = r.Open(context.Background(), Options{
		Token: NewToken(), Model: model, Secrets: redact.New(model.APIKey, "dummy-of-the-session"),
		Admit: func(context.Context) error { return nil }, RateLimited: note(&t.limits), Notice: note(&t.notices),
	})
	Expect(err).NotTo(HaveOccurred())
	return t
}

func (t *turn) rateLimit() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.limits) == 0 {
		return ""
	}
	return t.limits[len(t.limits)-1]
}

func (t *turn) send(method, path, body string) *http.Response {
	GinkgoHelper()
	request, err := http.NewRequest(method, r.ProxiedModel(t.Model, t.Token).BaseURL+path, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	request.Header.Set("Authorization", "Bearer "+t.Token)
	response, err := http.DefaultClient.Do(request)
	Expect(err).NotTo(HaveOccurred())
	return response
}

// ask returns all that the engine gets, headers included.
func (t *turn) ask(body string) string {
	GinkgoHelper()
	response := t.send(http.MethodPost, "/v1"+t.dialect.pathSuffix, body)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	Expect(err).NotTo(HaveOccurred())
	return fmt.Sprint(response.StatusCode, " ", response.Header, "\n", string(answer))
}

func (t *turn) failureAfter(replies ...scripted.Reply) *engine.RequestFailure {
	GinkgoHelper()
	provider.On("Go.", replies...)
	return t.Explain(t.ask(hello))
}

func beFailure(code string, retry bool, words string) OmegaMatcher {
	return And(HaveField("Reason", code), HaveField("Retry", retry), HaveField("Message", ContainSubstring(words)))
}

var _ = Describe("the relay", func() {
	It("exchanges the token for the key, at the one endpoint of the one provider", func() {
		model := modelOf(engine.OpenAICompletions)
		model.BaseURL += "/?version=2"
		model.Headers = map[string]string{"X-Team": "a"}
		t := open(model)
		Expect(fmt.Sprint(r.ProxiedModel(model, t.Token))).NotTo(ContainSubstring(dummyKey))
		Expect(t.send("POST", "/../other/chat/completions", hello)).To(HaveHTTPStatus(http.StatusOK))
		Expect([]*http.Response{t.send("GET", "/chat/completions", ""), t.send("POST", "/files", "")}).
			To(HaveEach(HaveHTTPStatus(http.StatusForbidden)))
		t.Admit = func(context.Context) error { return errors.New("over budget") }
		Expect(t.ask(hello)).To(ContainSubstring("over budget"))
		t.Token = "guess"
		Expect(t.ask(hello)).To(HavePrefix("401"))

		Expect(t.endpoint.RequestURI()).To(Equal("/v1/chat/completions?version=2"))
		Expect(provider.AllRequests()).To(HaveExactElements(And(
			HaveField("Path", "/v1/chat/completions"), HaveField("Key", dummyKey),
			HaveField("Header", HaveKey("X-Team")), HaveField("Body", hello))))
	})

	It("sends a keyless server no credential", func() {
		model := modelOf(engine.OpenAICompletions)
		model.APIKey = ""
		open(model).ask(hello)
		Expect(provider.AllRequests()[0].Header).NotTo(HaveKey("Authorization"))
	})

	It("passes each piece on at once, and ends a stream and passes no request when its Turn ends", func() {
		t := open(modelOf(engine.OpenAICompletions))
		provider.On("Go.", scripted.Reply{Chunks: []string{"first"}, Hold: make(chan struct{})})
		response := t.send("POST", "/chat/completions", hello)
		defer response.Body.Close()
		lines := bufio.NewReader(response.Body)
		Eventually(lines.ReadString).WithArguments(byte('\n')).Should(ContainSubstring("first"))
		t.cancel()
		Expect(io.ReadAll(lines)).To(ContainSubstring("given up"))
		Expect(t.ask(hello)).To(HavePrefix("403"))
		Expect(provider.AllRequests()).To(HaveLen(1))
	})

	It("goes through a proxy, and shows Pi the provider's host", func() {
		Expect(r.transport.Proxy).NotTo(BeNil(), "the host's")
		r.transport.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(provider.URL()) }
		model := modelOf(engine.OpenAICompletions)
		model.BaseURL = "http://provider.invalid/v1"
		model.Host = "provider.invalid"
		Expect(r.ProxiedModel(model, "").BaseURL).To(HaveSuffix("/provider.invalid"))
		Expect(open(model).ask(hello)).To(HavePrefix("200"))
	})

	It("sends no key to a provider whose certificate the host does not trust", func() {
		untrusted := httptest.NewTLSServer(provider)
		model := modelOf(engine.OpenAICompletions)
		defer untrusted.Close()
		model.BaseURL = untrusted.URL
		Expect(open(model).failureAfter()).To(beFailure(reason.ModelRequestFailed, false, "SSL_CERT_FILE"))
		Expect(provider.AllRequests()).To(BeEmpty())
	})

	It("queues the requests of all Turns beyond a model's maxConcurrent", func() {
		model := modelOf(engine.OpenAICompletions)
		hold := make(chan struct{})
		model.MaxConcurrent = 1
		first, second := open(model), open(model)
		provider.On("Go.", scripted.Reply{Chunks: []string{"one"}, Hold: hold}, scripted.Say("two"))
		defer first.send("POST", "/chat/completions", hello).Body.Close()
		answer := make(chan string)
		go func() {
			defer GinkgoRecover()
			answer <- second.ask(hello)
		}()
		Eventually(second.rateLimit).WithTimeout(time.Minute).Should(ContainSubstring("maxConcurrent (1)"))
		Expect(provider.AllRequests()).To(HaveLen(1))
		close(hold)
		Expect(<-answer).To(ContainSubstring("two"))
		Expect(second.rateLimit()).To(BeEmpty())
	})
})
