package piexec

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

var _ = Describe("npm's pi.cmd", func() {
	var shim program
	var script string
	BeforeEach(func() {
		dir := GinkgoT().TempDir()
		shim, script = program{path: filepath.Join(dir, "pi.CMD")}, filepath.Join(dir, "pi.ps1")
		Expect(os.WriteFile(script, nil, 0o600)).To(Succeed())
	})

	It("is run as the pi.ps1 beside it, with its arguments as data and not as code", func() {
		args := []string{"--model", `sandbase/a&calc;$(x) 'y' %z%`, `C:\with space\`}
		command, env, err := shim.command(args, []string{`SystemRoot=C:\Windows`})
		Expect(err).NotTo(HaveOccurred())
		Expect(command.Path).To(And(HavePrefix(`C:\Windows`), HaveSuffix("powershell.exe")))
		bare, _, err := shim.command(nil, nil)
		Expect(err).NotTo(HaveOccurred())
		Expect(bare.Args).To(Equal(command.Args))
		Expect(command.Args).To(ContainElements("-NoProfile", "-InputFormat", "None"))
		Expect(strings.Contains(forwarder, "|") || strings.Contains(forwarder, "$input")).To(BeFalse(), "stdin must bypass PowerShell")

		var call struct {
			Script    string
			Arguments []string
		}
		Expect(json.Unmarshal([]byte(confine.Lookup(env, forwardVariable)), &call)).To(Succeed())
		Expect([]any{call.Script, call.Arguments}).To(Equal([]any{script, args}))
	})

	It("is refused without pi.ps1, or with an argument that PowerShell would garble", func() {
		Expect(shim.command([]string{`a"b`}, nil)).Error().To(MatchError(ContainSubstring("quotation mark")))
		Expect(os.Remove(script)).To(Succeed())
		Expect(shim.command(nil, nil)).Error().To(MatchError(ContainSubstring("pi.ps1")))
	})
})
