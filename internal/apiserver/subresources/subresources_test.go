package subresources

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/events"
)

// oneSession is an API that has a Session and nothing else.
type oneSession struct {
	client.Reader
	session *v1alpha1.Session
}

func (o oneSession) Get(_ context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	session, isSession := object.(*v1alpha1.Session)
	if !isSession || key.Name != o.session.Name {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	o.session.DeepCopyInto(session)
	return nil
}

var _ = Describe("the subresources of a node", func() {
	var session *v1alpha1.Session
	var served node
	var files *workspace.Workspace
	var server *httptest.Server
	BeforeEach(func(ctx context.Context) {
		dir := GinkgoT().TempDir()
		log, err := events.Open(ctx, filepath.Join(dir, "events.db"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(log.Close)
		session = &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "demo", UID: "1"}}
		session.Spec.Workspace.Repositories = []v1alpha1.Repository{{Name: "app", Upload: true}}
		store := workspace.NewStore(dir, []string{"PATH=" + os.Getenv("PATH")})
		served = node{
			checkEvents:  func(string) error { return nil },
			holdsSession: func(types.UID) bool { return false },
			api:          oneSession{session: session}, events: log, workspaces: store}
		files = served.workspaces.Workspace(session.ID(), workspace.Config{})
		served.receive = func(ctx context.Context, _ *v1alpha1.Session, name string, body io.Reader) error {
			return files.Receive(ctx, name, body)
		}
		server = httptest.NewServer(newMux(served.api, func(each route, w http.ResponseWriter, r *http.Request, s *v1alpha1.Session) error {
			return each.serve(served, w, r, s)
		}))
		DeferCleanup(server.Close)
	})
	send := func(ctx context.Context, method, path string, body io.Reader) (int, io.Reader) {
		GinkgoHelper()
		request, err := http.NewRequestWithContext(ctx, method, server.URL+v1alpha1.SubresourcePath("default", "demo", "")+"/"+path, body)
		Expect(err).NotTo(HaveOccurred())
		response, err := server.Client().Do(request)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { _ = response.Body.Close() })
		return response.StatusCode, response.Body
	}
	get := func(ctx context.Context, path string) string {
		GinkgoHelper()
		status, body := send(ctx, http.MethodGet, path, nil)
		content, err := io.ReadAll(body)
		Expect(err).NotTo(HaveOccurred())
		Expect(status).To(Equal(http.StatusOK), string(content))
		return string(content)
	}
	appendEvents := func(texts ...string) {
		for _, text := range texts {
			Expect(served.events.Append(session.ID(), events.NewText(events.Notice, text))).To(Succeed())
		}
	}
	provision := func(ctx context.Context) {
		Expect(files.Provision(ctx, workspace.Contents{}, nil)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(files.Dir(), "note"), []byte("kept\n"), 0o600)).To(Succeed())
	}

	DescribeTable("pages the log", func(ctx context.Context, query, wantTexts, wantNext string) {
		appendEvents("a", "b", "c")
		var page struct {
			Data     []events.Event
			NextPage string `json:"next_page"`
		}
		Expect(json.Unmarshal([]byte(get(ctx, "log?"+query)), &page)).To(Succeed())
		texts := ""
		for _, event := range page.Data {
			texts += event.Text()
		}
		Expect(texts).To(Equal(wantTexts))
		Expect(page.NextPage).To(Equal(wantNext))
	},
		Entry("whole", "", "abc", ""),
		Entry("up to a limit", "limit=2", "ab", "2"),
		Entry("with a limit that it just meets", "limit=3", "abc", ""),
		Entry("after an event", "after=2", "c", ""),
		Entry("from its tail", "tail=2", "bc", ""),
		Entry("past its end", "after=9", "", ""),
	)

	It("streams the stored events and ends, or follows the log", func(ctx context.Context) {
		appendEvents("a")
		Expect(get(ctx, "log?stream=true")).To(MatchRegexp(`^id: 1\nevent: \S+\ndata: \{.*\}\n\n$`))
		_, body := send(ctx, http.MethodGet, "log?follow=true&after=1", nil)
		appendEvents("b")
		Expect(bufio.NewReader(body).ReadString('\n')).To(Equal("id: 2\n"))
	}, SpecTimeout(time.Minute))

	It("serves the diff and the files", func(ctx context.Context) {
		provision(ctx)
		Expect(get(ctx, "diff")).To(ContainSubstring("+++ b/note\n@@ -0,0 +1 @@\n+kept\n"))
		Expect(tar.NewReader(strings.NewReader(get(ctx, "files?path=note"))).Next()).To(HaveField("Name", "note"))
	})

	DescribeTable("refuses", func(ctx context.Context, method, path, body, words string) {
		provision(ctx)
		code, answer := send(ctx, method, path, strings.NewReader(body))
		var status metav1.Status
		Expect(json.NewDecoder(answer).Decode(&status)).To(Succeed())
		Expect(code).To(Equal(http.StatusBadRequest))
		Expect(status.Message).To(ContainSubstring(words))
	},
		Entry("a negative position", "GET", "log?after=-1", "", "after must be a whole number, 0 or more"),
		Entry("a page that is too long", "GET", "log?limit=99999999", "", "follow next_page"),
		Entry("a flag that is neither true nor false", "GET", "log?follow=maybe", "", "true or false"),
		Entry("the diff of an unknown Turn", "GET", "diff?turn=none", "", `no Turn "none"`),
		Entry("the diff of an unknown repository", "GET", "diff?repository=none", "", "--repository"),
		Entry("a missing file", "GET", "files?path=none", "", `there is no "none"`),
		Entry("a path out of the work directory", "GET", "files?path=../../events.db", "", "stay within it"),
		Entry("an upload that the spec does not announce", "PUT", "upload?repository=other", "", "upload: true"),
		Entry("an upload to a provisioned Session", "PUT", "upload?repository=app", "", "already has its workspace"),
		Entry("a push without a body", "POST", "push", "", `{"branch": "name"}`),
		Entry("a push without a remote", "POST", "push", `{"branch":"b"}`, "no url"),
	)

	It("answers a client whose upload has stalled, once the upload is ended", func(ctx context.Context) {
		body, stalled := io.Pipe()
		defer stalled.Close()
		go func() {
			defer GinkgoRecover()
			Expect(io.WriteString(stalled, `{"tree":"`+git.EmptyTree+`"}`+"\nPACK")).Error().NotTo(HaveOccurred())
			scratch := filepath.Join(files.Dir(), "..", "..", "sessions", session.ID(), "scratch", "*", "pack")
			Eventually(ctx, filepath.Glob).WithArguments(scratch).ShouldNot(BeEmpty())
			Expect(served.workspaces.Delete(session.ID())).To(Succeed())
		}()
		_, answer := send(ctx, http.MethodPut, "upload?repository=app", body)
		Expect(io.ReadAll(answer)).To(ContainSubstring("the Session was deleted"))
	}, SpecTimeout(time.Minute))
})

var _ = It("aborts a response that fails after its first byte", func() {
	failAfter := func(text string) func() {
		return func() {
			err := streamTo(httptest.NewRecorder(), "text/plain", func(out io.Writer) error {
				_, _ = io.Copy(out, strings.NewReader(text))
				return errors.New("failed")
			})
			Expect(err).To(MatchError("failed"))
		}
	}
	Expect(failAfter("")).NotTo(Panic())
	Expect(failAfter("half")).To(PanicWith(http.ErrAbortHandler))
})
