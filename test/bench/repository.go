package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func git(ctx context.Context, dir string, args ...string) error {
	command := exec.CommandContext(ctx, "git", append([]string{"-c", "user.name=Bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"}, args...)...)
	command.Dir, command.Env = dir, rig.Environ(dir)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, output)
	}
	return nil
}

func makeRepository(ctx context.Context, dir string, files int) error {
	for i := range files {
		path := filepath.Join(dir, fmt.Sprint("part", i%25), fmt.Sprint("package", i%1000), fmt.Sprint("file", i, ".txt"))
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, fmt.Appendf(nil, "%01000d\n", i), 0o600)); err != nil {
			return err
		}
	}
	return errors.Join(git(ctx, dir, "init"), git(ctx, dir, "add", "."), git(ctx, dir, "commit", "-qm", "All"), git(ctx, dir, "gc"))
}

func benchRepository(ctx context.Context, dir string) (rows []row, err error) {
	source := filepath.Join(dir, "source")
	if err := makeRepository(ctx, source, 50_000); err != nil {
		return nil, err
	}
	err = withServer(dir, func(server *rig.Server, _ *scripted.Model) error {
		if err := grant(ctx, server, "hostPathRoots", source); err != nil {
			return err
		}
		var session *v1alpha1.Session
		var plain string
		count := 0
		cloning, err := medians(5, timed(func() error {
			count++
			plain = filepath.Join(dir, fmt.Sprint("plain", count))
			return git(ctx, dir, "clone", "file://"+source, plain)
		}), timed(func() error {
			session = rig.NewSession(fmt.Sprint("clone", count))
			session.Spec.Workspace.Repositories = []v1alpha1.Repository{{Name: "app", URL: "file://" + source}}
			return server.OpenSession(ctx, session)
		}))
		if err != nil {
			return err
		}

		// This is the call that a Turn makes, apart from the Turn, whose own noise is larger.
		files := workspace.NewStore(server.DataDir(), server.Env).Workspace(session.ID(), workspace.Config{})
		edit := func(checkout string) error {
			count++
			return os.WriteFile(filepath.Join(checkout, "part0", "package0", "file0.txt"), fmt.Append(nil, count), 0o600)
		}
		time.Sleep(time.Second) // git reads again every file that is as new as its index.
		tracking, err := medians(11,
			timed(func() error { return errors.Join(edit(plain), git(ctx, plain, "status")) }),
			timed(func() error {
				err := edit(filepath.Join(files.Dir(), "app"))
				if changed, recordErr := files.RecordChanges(ctx, fmt.Sprint("turn", count)); changed != 1 {
					return errors.Join(err, recordErr, fmt.Errorf("%d files changed", changed))
				}
				return err
			}),
			timed(func() error { return server.Command("diff", "session/"+session.Name).Run() }))
		if err != nil {
			return err
		}
		rows = []row{
			ratio("A new Session, 50,000 files", cloning[1], "git clone", cloning[0], 1.3),
			ratio("Tracking a Turn's changes, 50,000 files", tracking[1], "git status", tracking[0], 2),
			ratio("piloop diff, 50,000 files", tracking[2], "git status", tracking[0], 0),
		}
		return nil
	})
	return rows, err
}
