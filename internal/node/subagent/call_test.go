package subagent

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/test/have"
)

var roles = []Role{{Name: "scout"}, {Name: "worker", Writes: true}}

// list returns a JSON list with a task for the worker for each prompt.
func list(prompts ...string) string {
	var tasks []string
	for _, prompt := range prompts {
		tasks = append(tasks, fmt.Sprintf(`{"agent":"worker","task":%q}`, prompt))
	}
	return "[" + strings.Join(tasks, ",") + "]"
}

func parse(input string) Call {
	GinkgoHelper()
	call, err := Parse([]byte(input), roles)
	Expect(err).NotTo(HaveOccurred())
	return call
}

// echo answers with the prompt, and fails for the prompt "fail".
func echo(_ context.Context, task Task) Result {
	if task.Prompt == "fail" {
		return Result{Outcome: outcome.Outcome{Reason: reason.TimedOut, Message: "Too slow."}}
	}
	return Result{Answer: "<" + task.Prompt + ">", Outcome: outcome.Completed}
}

var _ = Describe("a call", func() {
	DescribeTable("tells the model what to correct", func(input, words string) {
		Expect(Parse([]byte(input), roles)).Error().To(MatchError(ContainSubstring(words)))
	},
		Entry("wrong types", `{"tasks":"x"}`, "schema"),
		Entry("no mode", `{"tasks":[]}`, "exactly one"),
		Entry("two modes", `{"agent":"scout","task":"x","chain":`+list("y")+`}`, "exactly one"),
		Entry("too many tasks", `{"tasks":`+list(strings.Split("123456789", "")...)+`}`, "at most 8"),
		Entry("an unknown agent", `{"agent":"nobody","task":"x"}`, "choose from: scout, worker"),
		Entry("a blank task", `{"tasks":`+list("x", " ")+`}`, "task 2: its text is blank"),
		Entry("{previous} in a chain's first task", `{"chain":`+list("{previous}")+`}`, "nothing comes before it"),
	)

	DescribeTable("gives a child its files", func(input string, want v1alpha1.FileAccess) {
		Expect(parse(input).tasks).To(HaveEach(HaveField("Files", want)))
	},
		Entry("to read, if it has no tool that writes", `{"tasks":[{"agent":"scout","task":"x"}]}`, v1alpha1.FilesRead),
		Entry("to write, if it works alone", `{"chain":`+list("x", "y")+`}`, v1alpha1.FilesWrite),
		Entry("as a copy, if others work beside it", `{"tasks":`+list("x", "y")+`}`, v1alpha1.FilesCopy),
	)

	DescribeTable("returns", func(ctx context.Context, input string, wantFailed bool, words ...string) {
		text, failed := parse(input).Run(ctx, echo)
		Expect(text).To(have.Words(words...))
		Expect(failed).To(Equal(wantFailed))
	},
		Entry("a single task's answer, with no placeholder expanded", `{"agent":"scout","task":"{previous}"}`, false, "<{previous}>"),
		Entry("a chain's last answer", `{"chain":`+list("a", "b {previous}")+`}`, false, "<b <a>>"),
		Entry("where a chain has failed", `{"chain":`+list("a", "fail", "c")+`}`, true, "Task 2 of 3", "Failed with timed_out: Too slow."),
		Entry("all parallel results", `{"tasks":`+list("fail", "b")+`}`, true, "## Task 1: worker\n\nFailed", "## Task 2: worker\n\n<b>"),
		Entry("an answer of bounded size", `{"tasks":`+list(strings.Repeat("x", MaxAnswerBytes))+`}`, false, "the answer has 2 bytes more"),
	)

	It("starts parallel tasks in their order, and only four at a time", func(ctx context.Context) {
		started, finishOne, done := make(chan int, MaxTasks), make(chan struct{}), make(chan struct{})
		call := parse(`{"tasks":` + list("1", "2", "3", "4", "5") + `}`)
		go func() {
			defer close(done)
			call.Run(ctx, func(ctx context.Context, task Task) Result {
				started <- task.Index
				task.Started()
				<-finishOne
				return echo(ctx, task)
			})
		}()
		for i := range MaxParallel {
			Eventually(started).Should(Receive(Equal(i)))
		}
		Consistently(started, "20ms").ShouldNot(Receive())
		close(finishOne)
		Eventually(done).Should(BeClosed())
		Expect(started).To(Receive(Equal(MaxParallel)))
	})
})
