package slots

import (
	"context"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
)

func key(name string) types.NamespacedName { return types.NamespacedName{Name: name} }

var _ = Describe("a queue with two slots", func() {
	var queue *Queue
	var granted []string
	BeforeEach(func() {
		granted = nil
		queue = NewQueue(2, func(turn types.NamespacedName) { granted = append(granted, turn.Name) })
	})
	order := func() string {
		queue.mu.Lock()
		defer queue.mu.Unlock()
		var names []string
		for _, place := range queue.places {
			names = append(names, place.turn.Name)
		}
		return strings.Join(names, " ")
	}

	// In steps, a name reserves, +name reserves with priority, and -name cancels.
	DescribeTable("orders its Turns", func(steps, wantOrder, wantGranted string) {
		for step := range strings.FieldsSeq(steps) {
			if name, cancels := strings.CutPrefix(step, "-"); cancels {
				queue.Cancel(key(name))
				continue
			}
			name, priority := strings.CutPrefix(step, "+")
			queue.Reserve(key(name), priority)
		}
		Expect(order()).To(Equal(wantOrder))
		Expect(strings.Join(granted, " ")).To(Equal(wantGranted))
	},
		Entry("as they asked, however often each asks", "a b c d c a", "a b c d", ""),
		Entry("with a freed slot for the one that has waited longest", "a b c d -a", "b c d", "c"),
		Entry("with no slot freed by one that only waited", "a b c d -c -unknown", "a b d", ""),
		Entry("with priority ahead of those that wait, but not of those with a slot", "a b c +x +y", "a b x y c", ""),
	)

	It("does not let a later Turn with the same name take or cancel the slot of a running one", func() {
		running, _ := queue.Reserve(key("a"), false)
		running.Start()
		Expect(queue.Cancel(key("a"))).To(BeFalse())
		queue.Reserve(key("b"), false)
		_, hasSlot := queue.Reserve(key("a"), false)
		Expect(hasSlot).To(BeFalse())
		Expect(queue.Waiting()).To(Equal(1))
	})

	It("resumes a Turn ahead of those that have not started", func() {
		paused, _ := queue.Reserve(key("paused"), false)
		paused.Start()
		paused.Release()
		for _, name := range []string{"a", "b", "c"} {
			queue.Reserve(key(name), false)
		}
		resumed := make(chan struct{})
		go func() {
			defer close(resumed)
			paused.Resume(context.Background())
		}()
		Eventually(order).Should(Equal("a b paused c"))
		Expect(resumed).NotTo(BeClosed())
		queue.Cancel(key("a"))
		Eventually(resumed).Should(BeClosed())
	})
})
