package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/internal/version"
)

// fakeServer owns a data directory, and answers what `piloop run --detach` and `piloop cancel` ask.
type fakeServer struct {
	dir           datadir.Dir
	confinesFiles bool
	// uploading is closed when an upload arrives. The upload ends when finishUpload is closed.
	uploading, finishUpload chan struct{}
	askedToStop             atomic.Bool
	session                 atomic.Pointer[v1alpha1.Session]
}

func startFakeServer(ctx context.Context, confinesFiles bool) *fakeServer {
	GinkgoHelper()
	s := &fakeServer{
		dir:           datadir.Dir(GinkgoT().TempDir()),
		confinesFiles: confinesFiles,
		uploading:     make(chan struct{}),
		finishUpload:  make(chan struct{}),
	}
	lock, err := s.dir.Own(ctx)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(lock.Close)
	server := httptest.NewServer(s.routes())
	DeferCleanup(server.Close)
	kubeconfig := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"fake": {Server: server.URL}},
		Contexts:       map[string]*clientcmdapi.Context{"fake": {Cluster: "fake"}},
		CurrentContext: "fake",
	}
	Expect(clientcmd.WriteToFile(kubeconfig, s.dir.Kubeconfig())).To(Succeed())
	return s
}

func (s *fakeServer) routes() http.Handler {
	const api = "/apis/piloop.dev/v1alpha1"
	const namespace = api + "/namespaces/default"
	named := metav1.ObjectMeta{Namespace: "default", Name: "demo", UID: "uid"}
	mux := http.NewServeMux()
	answer := func(pattern string, body func(*http.Request) any) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body(r))
		})
	}
	answer(local.ControlPath, func(r *http.Request) any {
		if r.Method == http.MethodDelete {
			s.askedToStop.Store(true)
		}
		return local.Info{Version: version.String(), ConfinesFiles: s.confinesFiles, Replaceable: true}
	})
	answer(api+"/settings/default", func(*http.Request) any {
		return v1alpha1.Settings{ObjectMeta: named, Spec: v1alpha1.SettingsSpec{
			LoopEngine: v1alpha1.LoopEngine{Provider: v1alpha1.EngineBuiltin},
			Models:     []v1alpha1.Model{{Name: "main", BaseURL: "http://127.0.0.1:1/v1", APIKey: "${FAKE_KEY}"}},
		}}
	})
	answer("POST "+namespace+"/sessions", func(r *http.Request) any {
		session := &v1alpha1.Session{}
		_ = json.NewDecoder(r.Body).Decode(session)
		session.ObjectMeta = named
		s.session.Store(session)
		return session
	})
	answer("GET "+api+"/sessions", func(*http.Request) any {
		return v1alpha1.SessionList{Items: []v1alpha1.Session{*s.session.Load()}}
	})
	answer(namespace+"/sessions/demo", func(*http.Request) any { return v1alpha1.Session{ObjectMeta: named} })
	answer("GET "+namespace+"/turns", func(*http.Request) any { return v1alpha1.TurnList{} })
	answer("POST "+namespace+"/turns", func(*http.Request) any { return v1alpha1.Turn{ObjectMeta: named} })
	answer(v1alpha1.SubresourcePath("default", "demo", "proxy/upload"), func(r *http.Request) any {
		_, _ = io.Copy(io.Discard, r.Body)
		close(s.uploading)
		select {
		case <-s.finishUpload:
		case <-r.Context().Done():
		}
		return nil
	})
	return mux
}

// start runs a command against the server, as in another terminal. The channel gets its result.
func (s *fakeServer) start(ctx context.Context, command *cobra.Command, args ...string) (*gbytes.Buffer, <-chan error) {
	output := gbytes.NewBuffer()
	command.SetOut(output)
	command.SetErr(output)
	command.SetArgs(append(args, "--data-dir", string(s.dir)))
	result := make(chan error, 1)
	go func() { result <- command.ExecuteContext(ctx) }()
	return output, result
}

var _ = Describe("The lock on the local server", func() {
	const timeout = "20s"

	expectOthersToWork := func(ctx context.Context, server *fakeServer) {
		GinkgoHelper()
		output, cancelled := server.start(ctx, newCancel(), "session/demo")
		Eventually(cancelled, timeout).Should(Receive(Succeed()))
		Expect(output).To(gbytes.Say("has no unfinished Turn"))
		_, ran := server.start(ctx, newRun(), "--detach", "--allow-unconfined", "Hello.")
		Eventually(ran, timeout).Should(Receive(Succeed()))
	}

	startUpload := func(ctx context.Context, server *fakeServer) <-chan error {
		GinkgoHelper()
		checkout := GinkgoT().TempDir()
		Expect(exec.CommandContext(ctx, "git", "init", checkout).Run()).To(Succeed())
		_, result := server.start(ctx, newRun(), "--detach", "--repo", checkout, "Hello.")
		Eventually(server.uploading, timeout).Should(BeClosed())
		return result
	}

	It("is free while run uploads a checkout", func(ctx context.Context) {
		server := startFakeServer(ctx, true)
		result := startUpload(ctx, server)
		expectOthersToWork(ctx, server)
		close(server.finishUpload)
		Eventually(result, timeout).Should(Receive(Succeed()))
	})

	It("leaves an upload safe from a restart by another run", func(ctx context.Context) {
		server := startFakeServer(ctx, true)
		result := startUpload(ctx, server)
		GinkgoT().Setenv("FAKE_KEY", "new")
		output, ran := server.start(ctx, newRun(), "--detach", "Hello.")
		Eventually(ran, timeout).Should(Receive(Succeed()))
		Expect(output).To(gbytes.Say("does not have this terminal's FAKE_KEY"))
		Expect(server.askedToStop.Load()).To(BeFalse())
		close(server.finishUpload)
		Eventually(result, timeout).Should(Receive(Succeed()))
	})

	It("holds back run, which says so, and not cancel", func(ctx context.Context) {
		server := startFakeServer(ctx, true)
		lock, err := server.dir.LockClients(ctx)
		Expect(err).NotTo(HaveOccurred())
		_, cancelled := server.start(ctx, newCancel(), "session/demo")
		Eventually(cancelled, timeout).Should(Receive(Succeed()))

		output, ran := server.start(ctx, newRun(), "--detach", "Hello.")
		Eventually(output, timeout).Should(gbytes.Say("Waiting for another piloop command"))
		Expect(ran).NotTo(Receive())
		Expect(lock.Close()).To(Succeed())
		Eventually(ran, timeout).Should(Receive(Succeed()))
	})

	It("is free while run waits for the user's consent", func(ctx context.Context) {
		keyboard, terminal, err := pty.Open()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(keyboard.Close)
		os.Stdin = terminal // It is not restored, because a goroutine reads it from now on.

		server := startFakeServer(ctx, false)
		output, result := server.start(ctx, newRun(), "--detach", "Hello.")
		Eventually(output, timeout).Should(gbytes.Say(`\[y/N\]`))
		expectOthersToWork(ctx, server)
		Expect(keyboard.WriteString("y\n")).Error().NotTo(HaveOccurred())
		Eventually(result, timeout).Should(Receive(Succeed()))
	})
})
