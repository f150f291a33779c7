package proctree

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

var _ = Describe("a tree", func() {
	var dir, mark string
	BeforeEach(func() {
		SetDefaultEventuallyTimeout(time.Minute)
		dir, mark = GinkgoT().TempDir(), rand.Text()
	})
	start := func(script string) *Tree {
		tree, err := Start(Command{
			Path: "/bin/sh", Args: []string{"-c", script}, Env: []string{"PATH=" + os.Getenv("PATH")}, Dir: dir,
			Stdout: os.Stdout, Stderr: os.Stderr, Mark: mark,
		})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(tree.Stop)
		return tree
	}
	written := func(name string) (content string) {
		Eventually(func() string {
			bytes, _ := os.ReadFile(filepath.Join(dir, name))
			content = string(bytes)
			return content
		}).Should(HaveSuffix("\n"))
		return strings.TrimSpace(content)
	}

	It("runs in a process group of its own, gets its input whole, and tells how it ended", func() {
		input := strings.Repeat("\x00\xff\r\n", 100_000)
		tree := start(`cat >input; echo $$ $(cut -d' ' -f5 /proc/$$/stat) >ids; exit 7`)
		tree.Send([]byte(input))
		Eventually(tree.Gone()).Should(BeClosed())
		Expect(tree.Exit()).To(Equal("exit status 7"))
		Expect(os.ReadFile(filepath.Join(dir, "input"))).To(BeEquivalentTo(input))
		ids := strings.Fields(written("ids"))
		Expect(ids[1]).To(Equal(ids[0]))
	})

	It("says why it cannot start", func() {
		Expect(Start(Command{Path: "/no/such/program", Dir: dir, Stdout: os.Stdout, Stderr: os.Stderr})).Error().
			To(MatchError("start /no/such/program: no such file or directory"))
	})

	It("gets SIGTERM first, even if stopped, and SIGKILL only after the grace", func() {
		tree := start(`(trap 'echo polite >term; exit' TERM; echo >ready; while :; do sleep 1 & wait; done) & polite=$!
			trap '' TERM; until [ -s ready ]; do :; done; kill -STOP $polite; echo >deaf; exec sleep 600`)
		written("deaf")
		asked := time.Now()
		tree.Stop()
		Eventually(tree.Gone()).Should(BeClosed())
		Expect(time.Since(asked)).To(BeNumerically(">=", supervisor.Grace))
		Expect([]string{written("term"), tree.Exit()}).To(Equal([]string{"polite", "signal: killed"}))
	})

	It("is found by its mark and ended when its supervisor is killed", func() {
		tree := start(`setsid sh -c 'echo $$ >escaped; exec sleep 600' & wait`)
		escaped, _ := strconv.Atoi(written("escaped"))
		members, err := Members(mark)
		Expect(err).NotTo(HaveOccurred())
		Expect(members).To(ContainElement(HaveField("PID", escaped)))

		members[slices.IndexFunc(members, IsSupervisor)].Signal(syscall.SIGKILL)
		Eventually(tree.Gone()).Should(BeClosed())
		Expect(proctable.Family(func(p proctable.Process) bool { return p.PID == escaped && p.Marked(mark) })).To(BeEmpty())
		Expect(tree.Exit()).To(ContainSubstring("supervisor"))
	})

	It("is given no part of an input that breaks off, and no end of input either", func() {
		// It ignores SIGTERM, and so would have the whole grace to act on whatever it was given.
		script := `trap '' TERM; echo >ready; cat >input; echo >acted`
		process, control, reports, err := startSupervisor(Command{Stdout: os.Stdout, Stderr: os.Stderr, Mark: mark}, nil)
		Expect(err).NotTo(HaveOccurred())
		defer reports.Close()
		launch := supervisor.Launch{Dir: dir, Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ()}
		Expect(control.Write(append(launch.Frames(), supervisor.Frame([]byte("Delete the build directory."))[:20]...))).Error().NotTo(HaveOccurred())
		written("ready")
		Expect(control.Close()).To(Succeed())

		Expect(process.Wait()).To(Succeed())
		Expect(os.ReadFile(filepath.Join(dir, "input"))).To(BeEmpty())
		Expect(filepath.Join(dir, "acted")).NotTo(BeAnExistingFile())
	})
})

var _ = It("keeps the supervisor's imports few, so that it takes over early", func() {
	imports, err := exec.Command("go", "list", "-deps", "../supervisor").Output()
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Fields(string(imports))).NotTo(ContainElement(BeElementOf("fmt", "reflect", "path/filepath", "net")))
})
