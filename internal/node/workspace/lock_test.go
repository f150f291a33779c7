package workspace

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/git"
)

var errGaveUp = errors.New("the caller gave up")

var _ = Describe("a workspace", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	recordChanges := func(ctx context.Context) <-chan error {
		return inBackground(func() error {
			_, err := f.RecordChanges(ctx, "turn")
			return err
		})
	}
	deleteSession := func() <-chan error { return inBackground(func() error { return f.store.Delete(f.session) }) }

	It("stops waiting for its lock when the context ends", func(ctx context.Context) {
		Expect(f.locked(ctx, func(ctx context.Context) error {
			ctx, cancel := context.WithCancelCause(ctx)
			recorded := recordChanges(ctx)
			cancel(errGaveUp)
			Eventually(recorded).Should(Receive(MatchError(errGaveUp)))
			return nil
		})).To(Succeed())
		Expect(f.store.activities).To(BeEmpty())
	})

	Context("with a push that waits for its server", func() {
		var pushed <-chan error
		var answer func()
		BeforeEach(func(ctx context.Context) {
			f.provision(ctx, f.origin())
			f.edit("echo two >a")
			requests := make(chan struct{}, 100)
			answering := make(chan struct{})
			answer = sync.OnceFunc(func() { close(answering) })
			remote := f.serve(func() {
				requests <- struct{}{}
				<-answering
			})
			DeferCleanup(answer)
			pushed = inBackground(func() error {
				_, err := f.Push(context.Background(), Push{Branch: "work"}, remote)
				return err
			})
			Eventually(requests).Should(Receive())
		})

		It("records a Turn's changes, and the push sends the files as they were when it began", func(ctx context.Context) {
			f.edit("echo three >a")
			Eventually(recordChanges(ctx)).Should(Receive(Succeed()))
			answer()
			Eventually(pushed).Should(Receive(Succeed()))
			Expect(sh(f.dir, "git -C origin.git show work:a")).To(Equal("two\n"))
		})

		It("can be deleted, which ends the push", func() {
			Eventually(deleteSession()).Should(Receive(Succeed()))
			Eventually(pushed).Should(Receive(MatchError(ContainSubstring("deleted"))))
			Expect(f.private()).NotTo(BeAnExistingFile())
		})
	})

	Context("with a diff whose reader has stalled", func() {
		BeforeEach(func(ctx context.Context) {
			f.provision(ctx, f.origin())
			f.edit("seq 100000 >a")
			patch, out := io.Pipe()
			diffed := inBackground(func() error { return f.Diff(context.Background(), DiffOptions{}, out) })
			Expect(patch.Read(make([]byte, 1))).To(Equal(1))
			DeferCleanup(func() {
				Expect(patch.Close()).To(Succeed())
				Eventually(diffed).Should(Receive(MatchError(io.ErrClosedPipe)))
			})
		})

		It("records a Turn's changes, and can be deleted", func(ctx context.Context) {
			Eventually(recordChanges(ctx)).Should(Receive(Succeed()))
			Eventually(deleteSession()).Should(Receive(Succeed()))
		})
	})

	Context("with an upload that has stalled", func() {
		header := `{"tree":"` + git.EmptyTree + `"}` + "\n"
		stall := func(ctx context.Context) <-chan error {
			body, client := io.Pipe()
			DeferCleanup(client.Close)
			received := inBackground(func() error { return f.Receive(ctx, "app", body) })
			Expect(io.WriteString(client, header+"PACK")).Error().NotTo(HaveOccurred())
			return received
		}

		It("returns from it when its context ends", func(ctx context.Context) {
			ctx, cancel := context.WithCancelCause(ctx)
			received := stall(ctx)
			cancel(errGaveUp)
			Eventually(received).Should(Receive(MatchError(errGaveUp)))
			Expect(f.Uploaded("app")).To(BeFalse())
			Expect(sh(f.dir, "find data -type f")).To(BeEmpty())
		})

		It("ends it after a while, and says why", func(ctx context.Context) {
			f.store.uploadIdleTimeout = 500 * time.Millisecond
			Eventually(stall(ctx)).Should(Receive(And(MatchError(ErrBadRequest), MatchError(ContainSubstring("sent nothing for 500ms")))))
			Expect(f.Uploaded("app")).To(BeFalse())
		})

		It("takes a second upload", func(ctx context.Context) {
			stall(ctx)
			Eventually(inBackground(func() error { return f.Receive(ctx, "app", strings.NewReader(header)) })).Should(Receive(Succeed()))
			Expect(f.Uploaded("app")).To(BeTrue())
		})

		It("can be deleted, which ends the upload", func(ctx context.Context) {
			received := stall(ctx)
			Eventually(deleteSession()).Should(Receive(Succeed()))
			Eventually(received).Should(Receive(MatchError(ContainSubstring("deleted"))))
			Expect(f.private()).NotTo(BeAnExistingFile())
		})
	})
})
