package controllers_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

func forkedFrom(session, turn v1alpha1.ObjectName) func(*v1alpha1.Session) {
	return func(fork *v1alpha1.Session) {
		fork.Spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: session, TurnName: turn}
	}
}

var _ = It("a fork waits for its source and its Turn, and gets the files of no later Turn", func() {
	create(aSettings())
	startAll()
	fork := create(aSession("fork"), forkedFrom("source", "one"))
	Eventually(current(fork)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.SessionNotFound, "spec.forkFrom"))
	source := create(aSession("source"))
	Eventually(current(fork)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.ForkPending, `Turn "one"`))

	writeFile := func(_ context.Context, run *fake.Run) error {
		if err := os.WriteFile(filepath.Join(run.WorkDir, run.Prompt), nil, 0o600); err != nil {
			return err
		}
		return run.Answer("ok")
	}
	send(source, fakeEngine.On("one", writeFile))
	Eventually(current(send(source, fakeEngine.On("two", writeFile)))).Should(have.Succeeded())
	Eventually(current(fork)).Should(have.Ready())
	Expect(os.ReadDir(fork.Status.WorkDir)).To(ConsistOf(HaveField("Name()", "one")))
})
