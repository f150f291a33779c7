package workspace

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/gitserver"
)

// fixture is a Store with one Session, and a directory with a repository "origin" to provision it from.
type fixture struct {
	*Workspace
	dir string
}

func newFixture() *fixture {
	GinkgoHelper()
	SetDefaultEventuallyTimeout(30 * time.Second)
	dir, err := filepath.EvalSymlinks(GinkgoT().TempDir())
	Expect(err).NotTo(HaveOccurred())
	sh(dir, `mkdir data; touch ca.pem; git init -q -b main origin; cd origin
		echo one >a; echo '*.log' >.gitignore; git add .; git commit -qm first; git clone -q --bare . ../origin.git`)
	store := NewStore(filepath.Join(dir, "data"), []string{"PATH=" + os.Getenv("PATH"), "SSL_CERT_FILE=" + filepath.Join(dir, "ca.pem")})
	return &fixture{Workspace: store.Workspace(rand.Text(), Config{HostRoots: []string{dir}}), dir: dir}
}

// sh runs a script outside any sandbox, and returns its output.
func sh(dir, script string) string {
	GinkgoHelper()
	command := exec.Command("bash", "-ec", script)
	command.Dir = dir
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@localhost", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@localhost",
	}
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(output))
	return string(output)
}

func (f *fixture) origin() Repository {
	return Repository{Name: "app", Remote: Remote{URL: filepath.Join(f.dir, "origin")}}
}

func (f *fixture) provision(ctx context.Context, repositories ...Repository) {
	GinkgoHelper()
	Expect(f.Provision(ctx, Contents{Repositories: repositories}, func(string) {})).To(Succeed())
}

// edit changes the repository as an agent would.
func (f *fixture) edit(script string) string {
	GinkgoHelper()
	return sh(filepath.Join(f.Dir(), "app"), script)
}

// changedFiles lists the files that a diff names.
func (f *fixture) changedFiles(ctx context.Context, span Span) []string {
	GinkgoHelper()
	var patch strings.Builder
	Expect(f.Diff(ctx, DiffOptions{Span: span}, &patch)).To(Succeed())
	var names []string
	for line := range strings.Lines(patch.String()) {
		if rest, found := strings.CutPrefix(line, "diff --git a/"); found {
			names = append(names, strings.Fields(rest)[0])
		}
	}
	return names
}

// serve serves origin.git on loopback. It calls onRequest during each request.
func (f *fixture) serve(onRequest func()) Remote {
	GinkgoHelper()
	server, err := gitserver.Start(f.dir, onRequest)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(server.Close)
	Expect(os.WriteFile(filepath.Join(f.dir, "ca.pem"), []byte(server.Certificate), 0o600)).To(Succeed())
	return Remote{URL: server.HTTPS + "/origin.git", Password: gitserver.Password}
}

// inBackground returns a channel that gets the function's error.
func inBackground(run func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- run() }()
	return result
}
