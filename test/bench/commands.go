package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// benchCommands times what the other benchmarks leave out, each at two sizes.
func benchCommands(b *bench) {
	benchFileCommands(b, 700)
	benchListCommands(b, 100)
	benchFileCommands(b, 7000)
	benchListCommands(b, 1000)
}

func benchFileCommands(b *bench, files int) {
	const edit = "find part1 part2 -type f | xargs sed -i s/0/1/"
	dir := b.subdir(fmt.Sprint("files-", files))
	source := filepath.Join(dir, "app")
	b.makeRepository(source, files)
	s := b.startServer(dir)

	// Each round takes one new Session, and one new clone in $COPY, through all of the steps.
	var session string
	var fork *v1alpha1.Session
	steps := []struct {
		work, against, script string
		piloop                func()
	}{
		{work: "piloop run --repo, with an edit", against: "git clone, and the edit",
			script: "git clone -q file://$PWD/app $COPY; cd $COPY; " + edit,
			piloop: func() {
				session = fmt.Sprint("s", time.Now().UnixNano())
				prompt := b.model.On("Edit.", scripted.Bash("cd app; "+edit), scripted.Say("Done."))
				s.piloop("run", "--repo", source, "--session", session, prompt)
			}},
		{work: "piloop diff", against: "git diff", script: "git -C $COPY diff",
			piloop: func() { s.piloop("diff", "session/"+session) }},
		{work: "piloop cp", against: "cp -r", script: "cp -r $COPY $COPY-r",
			piloop: func() { s.piloop("cp", "session/"+session+":app", session+"-fetched") }},
		{work: "A fork", against: "cp -a", script: "cp -a $COPY $COPY-a",
			piloop: func() { fork = s.open(newFork(session)) }},
		{work: "Deleting a Session", against: "rm -r", script: "rm -rf $COPY-a",
			piloop: func() { s.deleteSession(fork) }},
	}
	var measures []measure
	for _, step := range steps {
		measures = append(measures, timedAfter(standbyPause, step.piloop), timedAfter(standbyPause, func() {
			command := exec.CommandContext(b.ctx, "sh", "-ec", step.script)
			command.Dir = dir
			command.Env = rig.Environ(dir, "COPY="+session+"-plain")
			runPiped(command)
		}))
	}
	took := medians(3, measures...)
	for i, step := range steps {
		b.report(ratio(fmt.Sprintf("%s, %d files", step.work, files), took[2*i], step.against, took[2*i+1], noLimit))
	}
	s.stop()
}

func newFork(source string) *v1alpha1.Session {
	fork := rig.NewSession(source + "-fork")
	fork.Spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(source)}
	return fork
}

func benchListCommands(b *bench, turns int) {
	report := func(work string, took time.Duration) {
		b.report(absolute(fmt.Sprintf("%s, %d Turns", work, turns), millis(took), noLimit, "ms"))
	}
	dir := b.subdir(fmt.Sprint("lists-", turns))
	s := b.startWithFakePi(dir)
	session := rig.NewSession(s.runMany(1, turns)[0])
	took := medians(5,
		timed(func() { runPiped(s.Kubectl("get", "turns")) }),
		timed(func() { s.piloop("logs", "session/"+session.Name) }))
	report("kubectl get turns", took[0])
	report("piloop logs", took[1])
	s.stop()

	report("piloop up", timeAfter(0, func() { s = b.startWithFakePi(dir) }))
	report("Deleting a Session", timeAfter(2*time.Second, func() { s.deleteSession(session) }))
	s.stop()
}
