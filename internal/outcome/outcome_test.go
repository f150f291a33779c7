package outcome

import (
	"errors"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

var _ = DescribeTable("the outcome of", func(err error, code, message string) {
	Expect(Of(err)).To(And(HaveField("Reason", code), HaveField("Message", MatchRegexp(message))))
	Expect(Of(err).Succeeded()).To(Equal(err == nil))
},
	Entry("no error", nil, reason.Completed, "answer"),
	Entry("a problem", problem.New(reason.TimedOut, "After %d s.", 5), reason.TimedOut, `^After 5 s\.$`),
	Entry("a wrapped problem", fmt.Errorf("step: %w", problem.New(reason.Cancelled, "Stop.")), reason.Cancelled, `^Stop\.$`),
	Entry("any other error", errors.New("no space left"), reason.StorageFailed, "data directory: no space left"),
)
