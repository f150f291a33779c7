package node_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/provision"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a Session", func() {
	BeforeEach(func() { startNode(node.Limits{MaxTurns: 2}) })

	withSetup := func(script string) provision.Request {
		request := aRequest("s")
		request.Contents.Setup = script
		return request
	}
	withUpload := func() provision.Request {
		request := aRequest("s")
		request.Contents.Repositories = []workspace.Repository{{Name: "app", Upload: true}}
		return request
	}
	forkOf := func(source, name string) provision.Request {
		request := aRequest(name)
		request.Fork = &provision.Fork{SourceKey: key(source), SourceID: source}
		return request
	}
	// stallUpload returns once the node is reading an upload that sends no more.
	stallUpload := func() (result <-chan error) {
		body, client := io.Pipe()
		DeferCleanup(client.Close)
		ended := make(chan error, 1)
		go func() { ended <- n.Receive(ctx, ref("s"), "app", body) }()
		Expect(io.WriteString(client, "{")).Error().To(Succeed())
		return ended
	}

	Describe("being provisioned", func() {
		It("retries a failure after twice as long each time, and says when", func() {
			request := withSetup("echo >>attempts; exit 1")
			attempts := func() (int, error) {
				text, err := os.ReadFile(filepath.Join(n.Workspaces().Dir("s"), "attempts"))
				return strings.Count(string(text), "\n"), err
			}
			for i, delay := range []time.Duration{2 * time.Second, 4 * time.Second, 8 * time.Second} {
				Eventually(n.Provision).WithArguments(request).Should(have.Reason(reason.WorkspaceFailed, "retried"))
				Expect(published.take()).To(ContainElement(change.Change{Session: key("s"), Delay: delay}))
				clock.Step(delay - time.Millisecond)
				Expect(n.Provision(request)).To(have.Reason(reason.WorkspaceFailed))
				Expect(attempts()).To(Equal(i + 1))
				clock.Step(time.Millisecond)
			}
		})

		It("makes an empty directory within a second of the disk's repair, however long it has failed", func() {
			blocker := n.Workspaces().Dir("s")
			Expect(os.MkdirAll(filepath.Dir(blocker), 0o700)).To(Succeed())
			Expect(os.WriteFile(blocker, nil, 0o600)).To(Succeed())
			for range 5 {
				clock.Step(time.Hour)
				Eventually(n.Provision).WithArguments(aRequest("s")).Should(have.Reason(reason.StorageFailed))
			}
			Expect(os.Remove(blocker)).To(Succeed())
			clock.Step(time.Second)
			Eventually(n.Provision).WithArguments(aRequest("s")).Should(Succeed())
		})

		DescribeTable("tries a corrected spec at once", func(first, shown string) {
			Eventually(n.Provision).WithArguments(withSetup(first)).Should(MatchError(ContainSubstring(shown)))
			Eventually(n.Provision).WithArguments(withSetup("true")).Should(Succeed())
			Expect(n.Provisioned(ctx, "s")).To(BeTrue())
		},
			Entry("after a failure", "exit 1", reason.WorkspaceFailed),
			Entry("in place of an attempt that is under way", "sleep 1000", "set-up command is running"),
		)

		It("fails once an upload is overdue, but not while one is arriving", func() {
			request := withUpload()
			Expect(n.Provision(request)).To(have.Reason(reason.WorkspacePending, `"app"`))
			Expect(published.take()).To(ContainElement(change.Change{Session: key("s"), Delay: provision.UploadTimeout}))
			clock.Step(provision.UploadTimeout)
			Expect(n.Provision(request)).To(have.Reason(reason.WorkspaceFailed, "not uploaded within 10 minutes"))
			stallUpload()
			Expect(n.Provision(request)).To(have.Reason(reason.WorkspacePending))
		})

		It("counts as provisioned once it has run a Turn, whatever is on disk", func() {
			provisionSessions("s")
			run(aJob("s", "t"))
			Expect(os.RemoveAll(filepath.Join(dataDir, "sessions", "s"))).To(Succeed())
			Expect(n.Provisioned(ctx, "s")).To(BeTrue())
			Expect(run(aJob("s", "verified", func(job *turn.Job) { job.Verify = "true" }))).To(have.Reason(reason.Completed))
		})
	})

	It("holds up no other Session while its disk hangs", func() {
		layout := filepath.Join(dataDir, "sessions", "stuck", "layout.json")
		Expect(os.MkdirAll(filepath.Dir(layout), 0o700)).To(Succeed())
		Expect(syscall.Mkfifo(layout, 0o600)).To(Succeed())
		stuck := make(chan error, 1)
		go func() { stuck <- n.StartTurn(aJob("stuck", "never")) }()
		disk, err := os.OpenFile(layout, os.O_WRONLY, 0) // It returns once the node is reading.
		Expect(err).NotTo(HaveOccurred())

		provisionSessions("s")
		Expect(run(aJob("s", "t"))).To(have.Reason(reason.Completed))
		Eventually(deleted("s")).Should(BeTrue())
		Expect(disk.Close()).To(Succeed())
		Eventually(stuck).Should(Receive(have.Reason(reason.StorageFailed)))
	})

	Describe("being forked", func() {
		BeforeEach(func() { provisionSessions("source") })

		It("is copied after its running Turn, and before its next", func() {
			release := hold(aJob("source", "first"))
			Expect(n.Provision(forkOf("source", "fork"))).To(have.Reason(reason.ForkPending, `"source"`))
			Expect(os.WriteFile(filepath.Join(n.Workspaces().Dir("source"), "of-first"), nil, 0o600)).To(Succeed())
			release()

			start(aJob("source", "second"))
			Expect(n.Provisioned(ctx, "fork")).To(BeTrue())
			Expect(filepath.Join(n.Workspaces().Dir("fork"), "of-first")).To(BeAnExistingFile())
		})

		It("starts no Turn while the fork waits for another owner", func() {
			repair := fakeEngine.Break("source", fake.ForeignLease)
			Expect(n.Provision(forkOf("source", "fork"))).To(have.Reason(reason.ForkPending))
			Expect(n.StartTurn(aJob("source", "t"))).To(have.Reason(reason.SessionBusy, `forked into "fork"`))
			repair()
			Eventually(n.Provision).WithArguments(forkOf("source", "fork")).Should(Succeed())
		})

		It("fails a fork that waits, if it is deleted", func() {
			hold(aJob("source", "first"))
			Expect(n.Provision(forkOf("source", "fork"))).To(have.Reason(reason.ForkPending))
			Eventually(deleted("source")).Should(BeTrue())
			Eventually(n.Provision).WithArguments(forkOf("source", "fork")).Should(have.Reason(reason.SessionNotFound, "was deleted"))
		})
	})

	Describe("being deleted", func() {
		It("ends its Turn first, loses its files and events, and takes no more work", func() {
			provisionSessions("s")
			repair := fakeEngine.Break("s", fake.StuckProcess)
			hold(aJob("s", "t"))
			Expect(deletionProblem("s")).To(have.Reason(reason.SessionBusy))
			Expect(finished("t")).To(have.Reason(reason.Cancelled, "Session was deleted"))
			Expect(deletionProblem("s")).To(have.Reason(reason.SessionBusy))
			Expect(n.Workspaces().Dir("s")).To(BeADirectory())

			repair()
			Eventually(deleted("s")).Should(BeTrue())
			Expect(eventsOf("s", "")).To(BeEmpty())
			Expect(n.StartTurn(aJob("s", "late"))).To(MatchError(session.ErrDeleted))
			Expect(n.Provision(aRequest("s"))).To(MatchError(session.ErrDeleted))
			Expect(n.Receive(ctx, ref("s"), "app", strings.NewReader(""))).To(MatchError(session.ErrDeleted))
			Expect(n.Workspaces().Dir("s")).NotTo(BeAnExistingFile())
		})

		It("ends an upload that has stalled", func() {
			result := stallUpload()
			Eventually(deleted("s")).Should(BeTrue())
			Eventually(result).Should(Receive(HaveOccurred()))
			Expect(filepath.Join(dataDir, "sessions", "s")).NotTo(BeAnExistingFile())
		})

		It("ends its set-up command", func() {
			Eventually(n.Provision).WithArguments(withSetup("sleep 1000")).Should(MatchError(ContainSubstring("is running")))
			Eventually(deleted("s")).Should(BeTrue())
		})

		DescribeTable("says what holds it up, and goes on by itself", func(fault fake.Fault, code, words string) {
			provisionSessions("s")
			repair := fakeEngine.Break("s", fault)
			Eventually(deletionProblem).WithArguments("s").Should(have.Reason(code, words))
			repair()
			Eventually(func() string { return n.Workspaces().Dir("s") }).ShouldNot(BeAnExistingFile())
			Eventually(deleted("s")).Should(BeTrue())
		},
			Entry("another owner", fake.ForeignLease, reason.SessionBusy, "Another owner"),
			Entry("files that cannot be removed", fake.UndeletableFiles, reason.StorageFailed, "permission denied"),
		)
	})

	It("that is refused is woken once it has been restored", func() {
		provisionSessions("s")
		repair := fakeEngine.Break("s", fake.DamagedConversation)
		Expect(n.Session(ctx, ref("s"))).To(HaveField("Continuity.Reason", reason.ResumeRefused))
		published.take()
		n.WatchForRestore(ref("s"))
		repair()
		Eventually(published.take).Should(ContainElement(change.Change{Session: key("s")}))
	})
})
