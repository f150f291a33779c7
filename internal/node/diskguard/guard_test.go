package diskguard_test

import (
	"context"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("the guard of a disk of 16 MiB", func() {
	const size, reserve = 16 << 20, 2 << 20
	var guard *diskguard.Guard
	// written is by Session, and "" is another program.
	var written map[string]int64
	var stopped chan string

	BeforeEach(func() {
		written = map[string]int64{}
		stopped = make(chan string, 16)
		guard = &diskguard.Guard{
			Reserve: disk.Reserve(filepath.Join(GinkgoT().TempDir(), "reserve")),
			Space: func() (disk.Space, error) {
				return disk.Space{Size: size, Free: size - guard.Reserve.Bytes() - written[""] - written["a"] - written["b"]}, nil
			},
			Written: func(_ context.Context, session string, _ time.Time) int64 { return written[session] },
		}
		Expect(guard.Check()).To(BeTrue())
		Expect(guard.Reserve.Bytes()).To(BeEquivalentTo(reserve))
	})

	// watch returns a function that waits until work which has been stopped has ended.
	watch := func(session string) (awaitEnd func()) {
		causes, ended := make(chan error, 16), make(chan struct{})
		end := guard.Watch(session, func(cause error) { causes <- cause })
		go func() {
			defer GinkgoRecover()
			defer close(ended)
			Expect(<-causes).To(have.Reason(reason.DiskFull))
			stopped <- session
			end()
		}()
		return func() { <-ended }
	}

	It("stops the work that has written the most, then all work, and takes its reserve back when there is room", func() {
		awaitA, awaitB := watch("a"), watch("b")
		written["a"], written["b"] = 2<<20, 12<<20
		Expect(guard.Check()).To(BeFalse())
		awaitB()
		Expect([]any{<-stopped, len(stopped), guard.Reserve.Bytes()}).To(Equal([]any{"b", 0, int64(reserve / 2)}))
		Expect(guard.CheckRoom()).To(have.Reason(reason.DiskPressure))

		written["a"] += reserve / 2
		Expect(guard.Check()).To(BeFalse())
		awaitA()
		Expect(guard.Reserve.Bytes()).To(BeZero())

		written["b"] = 0
		Expect(guard.Check()).To(BeTrue())
		Expect(guard.Reserve.Bytes()).To(BeEquivalentTo(reserve))
	})

	It("blames no work for what another program has written", func() {
		end := guard.Watch("a", func(error) { stopped <- "a" })
		written[""], written["a"] = 14<<20-4096, 4096
		end()
		Expect(stopped).To(BeEmpty())
		Expect(guard.Reserve.Bytes()).To(BeEquivalentTo(reserve / 2))
	})
})
