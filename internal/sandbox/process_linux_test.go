package sandbox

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

var _ = Describe("a Process", func() {
	var dir string
	var spec Spec
	BeforeEach(func() {
		SetDefaultEventuallyTimeout(time.Minute)
		dir = GinkgoT().TempDir()
		spec = Spec{Confinement: Unconfined, Env: []string{"PATH=" + os.Getenv("PATH")}, Mark: rand.Text()}
	})
	start := func(script string) *Process {
		process, err := Start(spec, shell(dir, script))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(process.Close)
		return process
	}
	written := func(name string) string {
		path := filepath.Join(dir, name)
		Eventually(os.ReadFile).WithArguments(path).Should(HaveSuffix("\n"))
		content, err := os.ReadFile(path)
		Expect(err).NotTo(HaveOccurred())
		return strings.TrimSpace(string(content))
	}

	It("runs in a process group of its own, gets its input whole, and reports its exit", func() {
		input := strings.Repeat("\x00\xff\r\n", 100_000)
		process := start(`cat >input; echo $$ $(cut -d' ' -f5 /proc/$$/stat) >ids; exit 7`)
		Expect(process.Exit().Success()).To(BeFalse(), "a running process has not succeeded")
		process.Send([]byte(input))
		Eventually(process.Gone()).Should(BeClosed())
		Expect(process.Exit()).To(Equal(Exit{Code: 7}))
		Expect(os.ReadFile(filepath.Join(dir, "input"))).To(BeEquivalentTo(input))
		ids := strings.Fields(written("ids"))
		Expect(ids[1]).To(Equal(ids[0]))
	})

	It("says why it cannot start", func() {
		Expect(Start(spec, Command{Path: "/no/such/program", Dir: dir})).Error().
			To(MatchError("start /no/such/program: no such file or directory"))
	})

	It("is refused if a NUL could add a field to the launch message", func() {
		const smuggled = "x\x00unconfined=true"
		for _, command := range []Command{{Path: smuggled}, {Dir: smuggled}, {Args: []string{smuggled}}} {
			Expect(Start(spec, command)).Error().To(MatchError(ContainSubstring("NUL")))
		}
		Expect(Start(spec.WithEnv("A="+smuggled), Command{Path: "/bin/true"})).Error().To(MatchError(ContainSubstring("NUL")))
	})

	It("gets SIGTERM first, even if suspended, and SIGKILL only after the grace period", func() {
		process := start(`(trap 'echo polite >term; exit' TERM; echo >ready; while :; do sleep 1 & wait; done) & polite=$!
			trap '' TERM; until [ -s ready ]; do :; done; kill -STOP $polite; echo >deaf; exec sleep 600`)
		written("deaf")
		stopped := time.Now()
		process.Stop()
		Eventually(process.Gone()).Should(BeClosed())
		Expect(time.Since(stopped)).To(BeNumerically(">=", supervisor.Grace))
		Expect(written("term")).To(Equal("polite"))
		Expect(process.Exit()).To(Equal(Exit{Signal: syscall.SIGKILL}))
	})

	It("is found by its mark and ended when its supervisor is killed", func() {
		process := start(`setsid sh -c 'echo $$ >escaped; exec sleep 600' & wait`)
		escaped, _ := strconv.Atoi(written("escaped"))
		members := Remaining(spec.Mark)
		Expect(members).To(ContainElement(HaveField("PID", escaped)))

		members[slices.IndexFunc(members, IsSupervisor)].Signal(syscall.SIGKILL)
		Eventually(process.Gone()).Should(BeClosed())
		Expect(proctable.Family(func(p proctable.Process) bool { return p.PID == escaped && p.Marked(spec.Mark) })).To(BeEmpty())
		Expect(process.Exit().Failure).To(ContainSubstring("supervisor"))
	})

	It("is given no part of an input that breaks off, and no end of input either", func() {
		// It ignores SIGTERM, and so would have the whole grace period to act on whatever it was given.
		command := shell(dir, `trap '' TERM; echo >ready; cat >input; echo >acted`)
		tree, err := startTree(spec, command, stdio{stdout: os.Stdout, stderr: os.Stderr})
		Expect(err).NotTo(HaveOccurred())
		Expect(tree.control.Write(supervisor.Frame([]byte("Delete the build directory."))[:20])).Error().NotTo(HaveOccurred())
		written("ready")
		tree.stop()

		Expect(tree.wait()).To(Equal(Exit{Signal: syscall.SIGKILL}))
		Expect(os.ReadFile(filepath.Join(dir, "input"))).To(BeEmpty())
		Expect(filepath.Join(dir, "acted")).NotTo(BeAnExistingFile())
	})

	It("ends with its Group, which then starts no other", func() {
		var group Group
		Expect(group.Start(spec, shell(dir, "exec sleep 600"))).Error().NotTo(HaveOccurred())
		Expect(group.IsGone()).To(BeFalse())
		group.Close(time.Minute)
		Expect(group.IsGone()).To(BeTrue())
		Expect(group.Start(spec, shell(dir, "true"))).Error().To(MatchError("the Turn has ended"))
	})
})

var _ = DescribeTable("a package that takes over in init imports little", func(name string) {
	imports, err := exec.Command("go", "list", "-deps", "./"+name).Output()
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Fields(string(imports))).NotTo(ContainElement(BeElementOf("fmt", "reflect", "path/filepath", "net")))
},
	Entry("the supervisor", "supervisor"),
	Entry("the shell host", "shellhost"),
)
