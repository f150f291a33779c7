package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

// install runs the script in a repository that has the checkout's files as they are now, and removes
// that afterwards. It has the developer's environment, for Go's caches, and $TARGET, which it returns.
func install(script string) (target string) {
	GinkgoHelper()
	source, target := tempDir(), tempDir()
	sh(source, "(cd "+rig.Root()+`
		git -c safe.directory='*' ls-files -zco --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x --no-same-owner
		git init -q -b main; git add -A; git commit -qm piloop`)
	command := exec.CommandContext(ctx, "bash", "-euo", "pipefail", "-c", script)
	command.Dir = source
	command.Env = append(os.Environ(), "TARGET="+target)
	building := start(command).Wait(25 * time.Minute)
	Expect(building.ExitCode()).To(BeZero(), stderr(building))
	Expect(os.RemoveAll(source)).To(Succeed())
	return target
}

// expectMainJob uses all that the binary embeds: the CRDs, Pi's extensions and the dashboard's files.
func expectMainJob(installed string) {
	GinkgoHelper()
	host := newHost()
	host.Binary = installed
	Expect(succeeds(host.Command("version"))).To(MatchRegexp(`v0\.0\.0-\d{14}-`))

	c := up(host, modelFlags()...)
	team := c.newTeam()
	turn := c.converse(team.session(c).Spec, calling(single(team.write(does("echo installed >note")))))[0]
	Expect(turn).To(have.Succeeded())
	Expect(succeeds(c.Command("diff", "turn/"+turn.Name))).To(ContainSubstring("+installed"))
	Eventually(browse(dashboard(host)).text("#turns")).Should(ContainSubstring(turn.Name))
	Expect(succeeds(c.Command("run", "--engine", "builtin", does("true")))).To(Equal("Done.\n"))
}

var _ = Describe("outside the checkout, piloop does its job", Label("release"), func() {
	It("after go install", func() {
		// git may reach nothing but the local repository.
		bin := install(`export GIT_CONFIG_GLOBAL=$TARGET/gitconfig GOPRIVATE=github.com/piloop GOBIN=$TARGET
			git config --global protocol.allow never
			git config --global protocol.file.allow always
			git config --global url.file://$PWD.insteadOf https://github.com/piloop/piloop
			commit=$(git rev-parse HEAD)
			cd $TARGET
			go install github.com/piloop/piloop/cmd/piloop@$commit`)
		expectMainJob(filepath.Join(bin, "piloop"))
	})

	It("from a release archive", func() {
		unpacked := install(`make release ARCHS=$(go env GOHOSTARCH)
			cd dist
			sha256sum --check SHA256SUMS
			tar -xzf piloop-*.tar.gz --strip-components=1 -C $TARGET`)
		expectMainJob(filepath.Join(unpacked, "piloop"))
		Expect(sh(unpacked, "./kubectl-piloop logs --help")).To(ContainSubstring("kubectl piloop logs"))
		Expect(shared.kubectl("kustomize", filepath.Join(unpacked, "config", "default"))).To(ContainSubstring("kind: DaemonSet"))
	})
})
