package supervisor

import (
	"bytes"
	"io"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("a Launch", func() {
	DescribeTable("is decoded as it was encoded", func(launch Launch) {
		Expect(ReadLaunch(bytes.NewReader(launch.Encode()))).To(Equal(launch))
	},
		Entry("with no field set", Launch{}),
		Entry("with every field set", Launch{
			Dir: "/work", Path: "/bin/sh", Args: []string{"sh", "-c"}, Env: []string{"A=1", "B=2"},
			Unconfined: true, HasRuleset: true, StreamInput: true,
		}),
		Entry("with arguments that are empty, binary or like fields", Launch{Args: []string{"", "\xff\n", "unconfined=true", ""}}),
	)

	It("is confined unless it says otherwise", func() {
		Expect(ReadLaunch(bytes.NewReader(Frame([]byte("path=/bin/sh\x00"))))).To(Equal(Launch{Path: "/bin/sh"}))
	})

	It("is refused if it breaks off", func() {
		encoded := Launch{Path: "/bin/sh"}.Encode()
		_, err := ReadLaunch(bytes.NewReader(encoded[:len(encoded)-1]))
		Expect(err).To(MatchError(io.ErrUnexpectedEOF))
	})
})

var _ = Describe("an Exit", func() {
	DescribeTable("is decoded as it was encoded, and has words", func(exit Exit, words string, success bool) {
		Expect(DecodeExit(exit.Encode())).To(Equal(exit))
		Expect(exit.String()).To(Equal(words))
		Expect(exit.Success()).To(Equal(success))
	},
		Entry("a success", Exit{}, "exit status 0", true),
		Entry("a status", Exit{Code: 3}, "exit status 3", false),
		Entry("a signal", Exit{Signal: syscall.SIGKILL}, "signal: killed", false),
		Entry("a core dump", Exit{Signal: syscall.SIGQUIT, CoreDumped: true}, "signal: quit (core dumped)", false),
		Entry("a failure to start", Exit{Failure: "no such file"}, "no such file", false),
	)

	It("is no success if it cannot be decoded", func() { Expect(DecodeExit(nil).Success()).To(BeFalse()) })
})
