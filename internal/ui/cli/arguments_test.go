package cli

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/storage/datadir"
)

var _ = Describe("A reference", func() {
	DescribeTable("is read", func(typed string, expected reference) {
		Expect(parseReference(strings.Fields(typed))).To(Equal(expected))
	},
		Entry("with a slash", "session/demo", reference{name: "demo"}),
		Entry("as two words", "turns fix", reference{isTurn: true, name: "fix"}),
		Entry("with a short name", "trn/fix", reference{isTurn: true, name: "fix"}),
		Entry("as kubectl prints it", "Session.piloop.dev/demo", reference{name: "demo"}))

	DescribeTable("is refused", func(typed string) {
		Expect(parseReference(strings.Fields(typed))).Error().To(MatchError(ContainSubstring("name a Session or a Turn")))
	},
		Entry("without a kind", "demo"),
		Entry("without a name", "session/"),
		Entry("with two names", "turn a b"),
		Entry("of another kind", "agent/scout"))
})

var _ = Describe("The choice of a server", func() {
	const defaultDir = "/state/piloop"
	BeforeEach(func() { GinkgoT().Setenv("XDG_STATE_HOME", "/state") })

	DescribeTable("gives a data directory, or none for a cluster", func(flags target, kubeconfigVariable, expected string) {
		GinkgoT().Setenv("KUBECONFIG", kubeconfigVariable)
		Expect(flags.localDir()).To(BeEquivalentTo(expected))
	},
		Entry("with nothing named", target{}, "", defaultDir),
		Entry("with --data-dir, which wins over KUBECONFIG", target{dataDir: "/data"}, "/cluster", "/data"),
		Entry("with KUBECONFIG", target{}, "/cluster", ""),
		Entry("with KUBECONFIG of a default server that has never run", target{}, defaultDir+"/kubeconfig", defaultDir),
		Entry("with --kubeconfig", target{kubeconfig: "/cluster"}, "", ""),
		Entry("with --context", target{context: "production"}, "", ""))

	It("knows the kubeconfig of another local server", func() {
		dir := datadir.Dir(GinkgoT().TempDir())
		Expect(os.WriteFile(dir.State(), nil, 0o600)).To(Succeed())
		Expect((&target{kubeconfig: dir.Kubeconfig()}).localDir()).To(Equal(dir))
	})

	It("refuses a data directory together with a cluster", func() {
		Expect((&target{dataDir: "/data", context: "production"}).localDir()).Error().To(MatchError(ContainSubstring("one or the other")))
	})
})

var _ = Describe("A prompt on stdin", func() {
	DescribeTable("is decoded", func(input, expected string) {
		Expect(readPromptText(strings.NewReader(input))).To(Equal(expected))
	},
		Entry("without its last line breaks", "a\nb\n\n", "a\nb"),
		Entry("from CRLF", "a\r\nb\r\n", "a\nb"),
		Entry("from UTF-16", "\xff\xfea\x00b\x00", "ab"))

	It("is refused if it was not read to its end", func() {
		text, err := readPromptText(strings.NewReader("start" + strings.Repeat("\n", 2*v1alpha1.MaxPromptBytes) + "end"))
		Expect(err).NotTo(HaveOccurred())
		Expect(piloopclient.CheckPrompt(text)).To(MatchError(ContainSubstring("is over 512 KiB")))
	})
})

var _ = Describe("--repo", func() {
	DescribeTable("names the directory after the URL", func(url, expected string) {
		Expect(repoFlags{location: url}.isRemote()).To(BeTrue())
		Expect(piloopclient.CloneOf(url, "").Name).To(Equal(expected))
	},
		Entry("over HTTPS", "https://forge.test/team/app.git", "app"),
		Entry("in the form of scp", "git@forge.test:app.git", "app"),
		Entry("with a leading dot", "ssh://forge.test/.config", "_config"))

	DescribeTable("keeps a credential in the origin from the agent", func(origin, expected string) {
		Expect(withoutCredential(origin)).To(Equal(expected))
	},
		Entry("over HTTPS", "https://user:secret@forge.test/app?token=secret", "https://forge.test/app"),
		Entry("over SSH, which needs the user's name", "ssh://git:secret@forge.test/app", "ssh://git@forge.test/app"),
		Entry("in the form of scp, which has none", "git@forge.test:app", "git@forge.test:app"),
		Entry("in a URL that cannot be parsed", "https://user:sec%ret@forge.test/app", ""))
})

var _ = It("takes every engine for --engine, and nothing else", func() {
	var flag engineFlag
	for _, name := range engines.Names() {
		Expect(flag.Set(name)).To(Succeed())
		Expect(flag.String()).To(Equal(name))
	}
	Expect(flag.Set("other")).To(MatchError("it must be pi or builtin"))
})

var _ = It("copies into a directory that exists, and otherwise under the given name", func() {
	existing := GinkgoT().TempDir()
	dir, name := copyDestination("app/dist/", existing)
	Expect(filepath.Join(dir, name)).To(Equal(filepath.Join(existing, "dist")))
	dir, name = copyDestination("app/dist/", filepath.Join(existing, "built"))
	Expect(filepath.Join(dir, name)).To(Equal(filepath.Join(existing, "built")))
})

var _ = DescribeTable("An answer about a call", func(answer, result, message string) {
	Expect(decisionFrom("sevt_A", answer)).To(Equal(v1alpha1.Decision{ToolUseID: "sevt_A", Result: result, Message: message}))
},
	Entry("allows it with yes", "Yes", v1alpha1.Allow, ""),
	Entry("denies it with n", "N", v1alpha1.Deny, ""),
	Entry("denies it when empty", "", v1alpha1.Deny, ""),
	Entry("denies it with a reason", "yes, but later", v1alpha1.Deny, "yes, but later"))
