package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/storage/disk"
)

var _ = Describe("An archive", func() {
	var source, target string
	BeforeEach(func() {
		source = GinkgoT().TempDir()
		target = GinkgoT().TempDir()
		Expect(os.MkdirAll(filepath.Join(source, "app", "dist"), 0o755)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(source, "app", "dist", "run"), []byte("program"), 0o700)).To(Succeed())
	})

	pack := func(name string) *bytes.Buffer {
		GinkgoHelper()
		root, err := os.OpenRoot(source)
		Expect(err).NotTo(HaveOccurred())
		defer root.Close()
		var packed bytes.Buffer
		Expect(Write(context.Background(), &packed, root, name)).To(Succeed())
		return &packed
	}

	It("copies a directory under a new name, without the links that lead out of it", func() {
		Expect(os.Symlink("run", filepath.Join(source, "app", "dist", "inside"))).To(Succeed())
		Expect(os.Symlink("../secret", filepath.Join(source, "app", "dist", "outside"))).To(Succeed())

		Expect(Extract(pack("app/dist"), target, "built")).To(ConsistOf(HavePrefix(filepath.Join("built", "outside") + ": ")))
		Expect(os.ReadFile(filepath.Join(target, "built", "inside"))).To(BeEquivalentTo("program"))
		Expect(os.Stat(filepath.Join(target, "built", "run"))).To(HaveField("Mode()", os.FileMode(0o700)))
	})

	It("brings a repository's history, but nothing that makes git run a command", func() {
		names := []string{".git/config", ".git/hooks/pre-commit", ".git/modules/lib/config", ".git/refs/heads/config", "lib/.git"}
		for _, name := range names {
			file := filepath.Join(source, "app", name)
			Expect(os.MkdirAll(filepath.Dir(file), 0o755)).To(Succeed())
			Expect(os.WriteFile(file, nil, 0o600)).To(Succeed())
		}
		Expect(Extract(pack("app"), target, "app")).To(ConsistOf(HavePrefix("app/.git/config: "), HavePrefix("app/.git/hooks: "),
			HavePrefix("app/.git/modules/lib/config: "), HavePrefix("app/lib/.git: ")))
		Expect(filepath.Glob(filepath.Join(target, "app", ".git", "*"))).To(ConsistOf(HaveSuffix("modules"), HaveSuffix("refs")))
		Expect(filepath.Join(target, "app", ".git", "refs", "heads", "config")).To(BeARegularFile())

		Expect(Extract(pack("app/.git/config"), target, "config")).To(BeEmpty())
	})

	It("keeps the holes of a sparse file", func() {
		Expect(os.Truncate(filepath.Join(source, "app", "dist", "run"), 8<<20)).To(Succeed())
		Expect(Extract(pack("app/dist/run"), target, "run")).To(BeEmpty())
		Expect(os.Stat(filepath.Join(target, "run"))).
			To(And(HaveField("Size()", int64(8<<20)), WithTransform(disk.Allocated, BeNumerically("<", 1<<20))))
	})

	It("leaves an existing file as it was if the stream breaks", func() {
		Expect(os.WriteFile(filepath.Join(target, "run"), []byte("old"), 0o600)).To(Succeed())
		packed := pack("app/dist/run")
		packed.Truncate(bytes.Index(packed.Bytes(), []byte("program")) + 3)

		Expect(Extract(packed, target, "run")).Error().To(HaveOccurred())
		Expect(os.ReadFile(filepath.Join(target, "run"))).To(BeEquivalentTo("old"))
		Expect(os.ReadDir(target)).To(HaveLen(1))
	})

	It("is refused if it names a file outside its top directory", func() {
		var packed bytes.Buffer
		writer := tar.NewWriter(&packed)
		Expect(writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "top/"})).To(Succeed())
		Expect(writer.WriteHeader(&tar.Header{Name: "top/../other"})).To(Succeed())
		Expect(writer.Close()).To(Succeed())
		Expect(Extract(&packed, target, "copy")).Error().To(MatchError(ContainSubstring("outside what was asked for")))
	})
})

var _ = DescribeTable("A link stays within the copy", func(link, target string, expected bool) {
	Expect(staysWithin(link, target)).To(Equal(expected))
},
	Entry("if it points to a sibling", "a/link", "./file", true),
	Entry("if it goes up, but not past the top", "a/link", "../file", true),
	Entry("unless it goes up past the top", "a/link", "../../file", false),
	Entry("unless it goes up after a name", "a/link", "other/../file", false),
	Entry("unless it is absolute", "a/link", "/file", false),
	Entry("unless it is the top itself", ".", "file", false))
