package node_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a Turn whose changes take long to count", func() {
	var letGitGo func()
	BeforeEach(func() {
		git, err := exec.LookPath("git")
		Expect(err).NotTo(HaveOccurred())
		bin := GinkgoT().TempDir()
		slowGit := fmt.Sprintf("#!/bin/sh\nuntil [ -e %s/go ]; do sleep 0.02; done\nexec %s \"$@\"\n", bin, git)
		Expect(os.WriteFile(filepath.Join(bin, "git"), []byte(slowGit), 0o700)).To(Succeed())
		letGitGo = func() { Expect(os.WriteFile(filepath.Join(bin, "go"), nil, 0o600)).To(Succeed()) }
		GinkgoT().Setenv("PATH", bin+":"+os.Getenv("PATH"))

		startNode(node.Limits{MaxTurns: 1})
		provisionSessions("a", "b")
		start(aJob("a", fakeEngine.On("t", func(_ context.Context, run *fake.Run) error {
			if err := os.WriteFile(filepath.Join(run.WorkDir, "file"), nil, 0o600); err != nil {
				return err
			}
			return calls(run, 1, `{}`, 0, func(int) string { return "" })
		})))
		Eventually(eventTypes).WithArguments("a", "t").Should(ContainElement(events.AgentMessage))
		Eventually(func() (*events.TurnRecord, error) {
			clock.Step(time.Second)
			return record("t")()
		}).Should(And(have.Reason(reason.Completed), HaveField("FilesChanged", BeNil())))
	})

	It("has its outcome first, frees its slot, and gets its count before the Session's next Turn", func() {
		Expect(run(aJob("b", "other"))).To(have.Reason(reason.Completed))
		Eventually(n.StartTurn).WithArguments(aJob("a", "next")).Should(have.Reason(reason.SessionBusy))
		letGitGo()
		run(aJob("a", "next"))
		Expect(record("t")()).To(HaveField("FilesChanged", HaveValue(BeEquivalentTo(1))))
	})

	It("does not hold up the deletion of its Session", func() { Eventually(deleted("a")).Should(BeTrue()) })

	It("does not hold up the node's stop", func() {
		n.Close()
		Expect(record("t")()).To(And(have.Reason(reason.Completed), HaveField("FilesChanged", BeNil())))
	})
})

// calls records so many calls with one input, and then an answer.
func calls(run *fake.Run, count int, input string, took time.Duration, result func(call int) string) error {
	for call := range count {
		calledAt := time.Now()
		toolUseID, err := run.Use("bash", input)
		if err != nil {
			return err
		}
		event := events.NewToolResult(toolUseID, result(call), false)
		event.ProcessedAt = calledAt.Add(took)
		if err := run.Sink.Append(event); err != nil {
			return err
		}
	}
	return run.Answer("Done.")
}

var _ = DescribeTable("A Turn that repeats a call", func(count int, input string, result func(int) string, code string) {
	startNode(node.Limits{MaxTurns: 1})
	provisionSessions("a")
	prompt := fakeEngine.On("t", func(_ context.Context, run *fake.Run) error { return calls(run, count, input, 0, result) })
	Expect(run(aJob("a", prompt))).To(And(have.Reason(code), HaveField("Totals.Requests", BeNumerically(">=", 20))))
},
	Entry("19 times goes on", 19, `{"command":"ls"}`, sameResult, reason.Completed),
	Entry("20 times is stuck", 20, `{"command":"ls"}`, sameResult, reason.AgentStuck),
	Entry("with other results goes on", 25, `{"command":"ls"}`, func(call int) string { return fmt.Sprint(call / 19) }, reason.Completed),
	Entry("whose results differ only in the file of a long output is stuck", 25, `{"command":"ls"}`,
		func(call int) string { return fmt.Sprintf("Full output: /tmp/pi-bash-%016x.log", call) }, reason.AgentStuck),
)

var _ = DescribeTable("A call that is repeated", func(input string, took time.Duration, code string) {
	startNode(node.Limits{MaxTurns: 1})
	provisionSessions("a")
	prompt := fakeEngine.On("t", func(_ context.Context, run *fake.Run) error { return calls(run, 25, input, took, sameResult) })
	Expect(run(aJob("a", prompt))).To(have.Reason(code))
},
	Entry("is a poll if it sleeps", `{"command":"sleep 0.9; ls"}`, 900*time.Millisecond, reason.Completed),
	Entry("is a poll if it sleeps in Python", `{"command":"python3 -c 'time.sleep(.9)'"}`, 900*time.Millisecond, reason.Completed),
	Entry("is a poll if a script of it takes its time", `{"command":"sh poll.sh"}`, 2*time.Second, reason.Completed),
	Entry("is no poll if it only looks for a sleep", `{"command":"grep 'sleep 1' poll.sh"}`, time.Millisecond, reason.AgentStuck),
)

func sameResult(int) string { return "same" }
