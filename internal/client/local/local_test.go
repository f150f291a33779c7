package local_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/storage/datadir"
)

var _ = DescribeTable("A variable", func(server, here string, outdated int, lostInRestart bool) {
	GinkgoT().Setenv("SOME_KEY", here)
	info := local.Describe([]string{"SOME_KEY=" + server})
	Expect(info.Outdated([]string{"SOME_KEY"})).To(HaveLen(outdated))
	Expect(info.HasVariableUnsetHere([]string{"SOME_KEY"})).To(Equal(lostInRestart))
},
	Entry("that is the same in both", "a", "a", 0, false),
	Entry("that has changed", "a", "b", 1, false),
	Entry("that only this process has", "", "a", 1, false),
	Entry("that only the server has", "a", "", 0, true))

var _ = It("reports no variable's value", func() {
	Expect(json.Marshal(local.Describe([]string{"SOME_KEY=secret"}))).NotTo(ContainSubstring("secret"))
})

var _ = Describe("The server of a data directory", func() {
	var dir datadir.Dir
	BeforeEach(func() { dir = datadir.Dir(GinkgoT().TempDir()) })

	// serve owns the directory like a server that is running Turns, until it is told to stop in any case.
	serve := func(ctx context.Context) {
		lock, err := dir.Own(ctx)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(lock.Close)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			info := local.Describe(nil)
			if r.Method == http.MethodDelete && !r.URL.Query().Has(local.IfIdleParam) {
				info.Stopping = true
				_ = lock.Close()
			}
			_ = json.NewEncoder(w).Encode(info)
		}))
		DeferCleanup(server.Close)
		Expect(clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"fake": {Server: server.URL}},
			Contexts:       map[string]*clientcmdapi.Context{"fake": {Cluster: "fake"}},
			CurrentContext: "fake",
		}, dir.Kubeconfig())).To(Succeed())
	}

	It("is not found if there is none", func(ctx context.Context) {
		Expect(local.Running(ctx, dir)).To(BeFalse())
		Expect(local.Stop(ctx, dir)).To(BeFalse())
	})

	It("is used, and no other is started", func(ctx context.Context) {
		serve(ctx)
		info, started, err := local.Ensure(ctx, dir, local.ToWork)
		Expect(err).NotTo(HaveOccurred())
		Expect(started).To(BeFalse())
		Expect(info.PID).To(Equal(os.Getpid()))
	})

	It("goes on after StopIfIdle while it is busy, and ends with Stop", func(ctx context.Context) {
		serve(ctx)
		Expect(local.StopIfIdle(ctx, dir)).To(BeFalse())
		Expect(local.Running(ctx, dir)).To(BeTrue())
		Expect(local.Stop(ctx, dir)).To(BeTrue())
		Expect(local.Running(ctx, dir)).To(BeFalse())
	})
})
