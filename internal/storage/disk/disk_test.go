package disk

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func sh(dir, script string) string {
	GinkgoHelper()
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

var _ = Describe("The size of a directory", func() {
	var dir string
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		sh(dir, "mkdir sub; head -c 512K /dev/urandom | tee a >sub/b; ln -s a link")
	})

	It("counts a file once, and no hole", func(ctx context.Context) {
		before := Bytes(ctx, dir)
		Expect(before).To(BeNumerically("~", 1<<20, 64<<10))
		sh(dir, "ln a sub/hard; truncate -s 1G sparse")
		Expect(Bytes(ctx, dir)).To(Equal(before))
	})

	It("can leave out what has not changed, whatever its mtime says", func(ctx context.Context) {
		sh(dir, "sleep 0.05; head -c 200K /dev/urandom >new; touch -d 2001-01-01 new")
		info, err := os.Stat(filepath.Join(dir, "new"))
		Expect(err).NotTo(HaveOccurred())
		counter := Counter{Since: detailsOf(info).changed}
		Expect(counter.Add(ctx, dir)).To(BeNumerically("~", 200<<10, 16<<10))
	})

	It("is unknown to a Meter until its first walk has ended", func() {
		meter := &Meter{Dir: dir}
		_, known := meter.Bytes()
		Expect(known).To(BeFalse())
		Eventually(func(g Gomega) {
			bytes, known := meter.Bytes()
			g.Expect(known).To(BeTrue())
			g.Expect(bytes).To(BeNumerically("~", 1<<20, 64<<10))
		}).Should(Succeed())
	})
})

var _ = Describe("A copy", func() {
	var dir string
	var copier *Copier
	BeforeEach(func() {
		dir = GinkgoT().TempDir()
		top, err := os.OpenRoot(dir)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(top.Close)
		copier = NewCopier(top)
	})
	copyOf := func(ctx context.Context, name string) string {
		GinkgoHelper()
		destination := filepath.Join(dir, name+"-copy")
		Expect(copier.Copy(ctx, filepath.Join(dir, name), destination)).To(Succeed())
		return destination
	}

	It("takes no more room than its source", func(ctx context.Context) {
		sh(dir, `mkdir work other; cd work; head -c 1M /dev/urandom >file; for i in 1 2 3; do ln file link$i; done; ln file ../other/far
			truncate -s 100M sparse; echo middle >>sparse; truncate -s 200M sparse`)
		Expect(Bytes(ctx, copyOf(ctx, "work"), copyOf(ctx, "other"))).To(BeNumerically("~", 1<<20, 64<<10))
		sh(dir, "diff -r work work-copy; test work-copy/file -ef other-copy/far; ! test work-copy/file -ef work/file")
	})

	It("has awkward files with their modes, and can be removed", func(ctx context.Context) {
		sh(dir, `mkdir work; cd work; mkdir closed $'\xff'; echo 1 | tee secret closed/file $'\xff'/file; mkfifo pipe
			chmod 0 secret closed; chmod 500 $'\xff'; long=$(printf %0200d 0); for i in {1..25}; do mkdir $long; cd $long; done; touch end`)
		DeferCleanup(RemoveAll, filepath.Join(dir, "work"))
		const list = "find . -mindepth 1 -not -type p -printf '%f %m\\n' 2>/dev/null | sort || true"
		before := sh(filepath.Join(dir, "work"), list)
		copied := copyOf(ctx, "work")
		Expect([]string{sh(copied, list), sh(filepath.Join(dir, "work"), list)}).To(HaveEach(Equal(before)))
		Expect(RemoveAll(copied)).To(Succeed())
		Expect(copied).NotTo(BeAnExistingFile())
	})
})
