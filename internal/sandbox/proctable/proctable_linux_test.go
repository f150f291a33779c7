package proctable

import (
	"os/exec"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("a process", func() {
	It("cannot disguise its parent by its name", func() {
		process, found := parseStat(7, []byte("7 (a) S 1 (b) S 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 999 0 0"))
		Expect(found).To(BeTrue())
		Expect(process).To(Equal(Process{ID: ID{7, 999}, Parent: 42, Name: "a) S 1 (b"}))
	})

	It("is not signalled in place of an earlier one with its pid", func() {
		sleeper := exec.Command("sleep", "600")
		Expect(sleeper.Start()).To(Succeed())
		present, _ := find(sleeper.Process.Pid)
		earlier := present
		earlier.Started--

		earlier.Signal(syscall.SIGKILL)
		present.Signal(syscall.SIGTERM)
		Expect(sleeper.Wait()).To(MatchError("signal: terminated"))
	})
})
