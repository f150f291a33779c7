package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func read(path ...string) string {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(path...))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

func write(path, content string) {
	GinkgoHelper()
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
}

func rewrite(path, pattern, replacement string) {
	GinkgoHelper()
	content := read(path)
	Expect(content).To(MatchRegexp(pattern))
	write(path, regexp.MustCompile(pattern).ReplaceAllString(content, replacement))
}

func filesHolding(dir, text string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

// newCheckout returns a repository named app, after the script has run in it.
func newCheckout(script string) string {
	GinkgoHelper()
	parent := GinkgoT().TempDir()
	sh(parent, "git init -q -b main app; cd app; "+script)
	return filepath.Join(parent, "app")
}

func between(text, start, end string) string {
	GinkgoHelper()
	Expect(strings.Contains(text, start)).To(BeTrue(), start)
	_, text, _ = strings.Cut(text, start)
	text, _, _ = strings.Cut(text, end)
	return text
}

func tempDir() string {
	dir, err := filepath.EvalSymlinks(GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	return dir
}
