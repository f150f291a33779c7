package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/piloop/piloop/test/rig"
)

// withoutPrivileges runs a command that, like an ordinary user's, cannot pass over the modes of files.
var withoutPrivileges = []string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}

// newSmallMachine returns a host whose data directory is on a disk of 64 MB, and whose user has no privileges, even if the tests have.
// The disk is a tmpfs in namespaces that last as long as one idle process.
func newSmallMachine() *rig.Host {
	GinkgoHelper()
	home := tempDir()
	disk := filepath.Join(home, ".local", "state")
	Expect(os.MkdirAll(disk, 0o700)).To(Succeed())
	const mountAndWait = `mount -t tmpfs -o size=64m,nr_inodes=8000,mode=700 tmpfs "$0" && echo mounted && exec "$@" cat`
	command := exec.CommandContext(ctx, "unshare",
		slices.Concat([]string{"--map-root-user", "--mount", "sh", "-c", mountAndWait, disk}, withoutPrivileges)...)
	_, err := command.StdinPipe() // The process ends with this one.
	Expect(err).NotTo(HaveOccurred())
	holder := start(command)
	Eventually(holder).Should(gbytes.Say("mounted"), "these tests need user namespaces")

	host := hostAt(home)
	pid := fmt.Sprint(command.Process.Pid)
	host.Root = filepath.Join("/proc", pid, "root")
	host.Enter = append([]string{"nsenter", "--target", pid, "--user", "--mount", "--preserve-credentials", "--wd=" + home},
		withoutPrivileges...)
	return host
}
