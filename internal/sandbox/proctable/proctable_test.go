package proctable

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("family", func() {
	It("finds all descendants, parents first, but no child of an earlier process with the same pid", func() {
		row := func(pid, parent int, started int64) Process { return Process{ID: ID{pid, started}, Parent: parent} }
		table := []Process{row(30, 20, 7), row(20, 10, 6), row(10, 1, 5), row(40, 10, 2), row(50, 1, 9), row(1, 0, 0)}
		Expect(family(table, func(p Process) bool { return p.PID == 10 })).To(Equal([]Process{table[2], table[1], table[0]}))
	})
})
