package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/test/rig"
)

func (b *bench) git(dir string, args ...string) {
	options := []string{"-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"}
	command := exec.CommandContext(b.ctx, "git", append(options, args...)...)
	command.Dir = dir
	command.Env = rig.Environ(dir)
	runPiped(command)
}

func (b *bench) makeRepository(dir string, files int) {
	for i := range files {
		path := filepath.Join(dir, fmt.Sprint("part", i%25), fmt.Sprint("package", i%1000), fmt.Sprint("file", i, ".txt"))
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, fmt.Appendf(nil, "%01000d\n", i), 0o600))
	}
	b.git(dir, "init")
	b.git(dir, "add", ".")
	b.git(dir, "commit", "-qm", "All")
	b.git(dir, "gc")
}

func benchRepository(b *bench) {
	source := filepath.Join(b.dir, "source")
	b.makeRepository(source, 50_000)
	s := b.startServer(b.dir)
	s.allowPath("hostPathRoots", source)
	count := 0
	unique := func(prefix string) string {
		count++
		return fmt.Sprint(prefix, count)
	}

	var clone string
	var session *v1alpha1.Session
	cloning := medians(5,
		timed(func() {
			clone = filepath.Join(b.dir, unique("plain"))
			b.git(b.dir, "clone", "file://"+source, clone)
		}),
		timed(func() {
			session = rig.NewSession(unique("clone"))
			session.Spec.Workspace.Repositories = []v1alpha1.Repository{{Name: "app", URL: "file://" + source}}
			s.open(session)
		}))
	b.report(ratio("A new Session, 50,000 files", cloning[1], "git clone", cloning[0], 1.4))

	// Tracking is timed as the call that a Turn makes, because the noise of a whole Turn is larger than that call.
	files := workspace.NewStore(s.DataDir(), s.Env).Workspace(session.ID(), workspace.Config{})
	edit := func(checkout string) {
		check(os.WriteFile(filepath.Join(checkout, "part0", "package0", "file0.txt"), []byte(unique("")), 0o600))
	}
	time.Sleep(time.Second) // git reads again every file that is as new as its index.
	tracking := medians(11,
		timed(func() {
			edit(clone)
			b.git(clone, "status")
		}),
		timed(func() {
			edit(filepath.Join(files.Dir(), "app"))
			if changed := must(files.RecordChanges(b.ctx, unique("turn"))); changed != 1 {
				check(fmt.Errorf("%d files changed", changed))
			}
		}),
		timed(func() { s.piloop("diff", "session/"+session.Name) }))
	b.report(
		ratio("Tracking a Turn's changes, 50,000 files", tracking[1], "git status", tracking[0], 2.5),
		ratio("piloop diff, 50,000 files", tracking[2], "git status", tracking[0], noLimit))
}
