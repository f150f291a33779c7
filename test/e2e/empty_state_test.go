package e2e

import (
	"errors"
	"io/fs"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/klog/v2"

	"github.com/piloop/piloop/internal/apiserver/embedded"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/test/rig"
)

// For five seconds after a kind is installed, Kubernetes delays each creation by two. So most specs start from a state.db that has
// had the kinds for longer, and nothing else. A server that a command starts in the background begins with none.

// emptyState is the directory that has that state.db.
var emptyState datadir.Dir

func makeEmptyState(dir datadir.Dir) {
	GinkgoHelper()
	klog.SetLogger(GinkgoLogr) // The server logs each step of its start.
	Expect(dir.Create()).To(Succeed())
	running, err := embedded.Start(ctx, embedded.Options{
		Dir:       dir,
		OnRequest: func() func() { return func() {} },
		Configure: func(*server.Config) {},
	})
	Expect(err).NotTo(HaveOccurred())
	running.Stop()
}

// withEmptyState gives the host that state.db, unless it has one.
func withEmptyState(host *rig.Host) *rig.Host {
	GinkgoHelper()
	dir := datadir.Dir(host.Root + host.DataDir())
	if _, err := os.Stat(dir.State()); errors.Is(err, fs.ErrNotExist) {
		Expect(dir.Create()).To(Succeed())
		Expect(os.WriteFile(dir.State(), []byte(read(emptyState.State())), 0o600)).To(Succeed())
	}
	return host
}
