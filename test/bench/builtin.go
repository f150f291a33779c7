package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func benchBuiltin(b *bench) {
	pi := b.recordPi()
	s := b.startServer(b.dir, "--engine=builtin")
	short := s.open(rig.NewSession("short"))
	long := s.open(rig.NewSession("long"))
	// These are 400 messages of about 100,000 tokens in all, which is as long as a context gets.
	alternating := []scripted.Reply{scripted.Bash("seq 520"), scripted.Bash("seq 1 520")} // The same call every time would be agent_stuck.
	replies := append(slices.Repeat(alternating, 100), scripted.Say("Full."))
	s.runTurn(long, b.model.On("Fill.", replies...))

	took := medians(2*turnRounds+1,
		timed(pi.run),
		func() time.Duration { return s.timeWatchedTurn(short, hello) },
		func() time.Duration { return s.timeWatchedTurn(long, hello) },
		timed(func() { s.piloop("run", "--session", short.Name, hello) }),
		func() time.Duration {
			return s.timeWatchedTurn(short, b.model.On("Run.", scripted.Bash("echo 1 >>file"), scripted.Say("Ran.")))
		})
	b.report(
		ratio("A builtin Turn, create to Finished", took[1], "Pi, run directly", took[0], 0.10),
		ratio("The same with a full context", took[2], "the same", took[0], noLimit),
		ratio("The same with piloop run, start to exit", took[3], "the same", took[0], noLimit),
		ratio("The same with a command that changes a file", took[4], "the same", took[0], noLimit))
}

// timeWatchedTurn times a Turn for a client that is watching already. Opening a watch takes a tenth as long as a builtin Turn.
func (s *server) timeWatchedTurn(session *v1alpha1.Session, prompt string) time.Duration {
	turn := rig.NewTurn(session, prompt)
	turn.Name = fmt.Sprint(turn.GenerateName, time.Now().UnixNano())
	byName := client.MatchingFields{"metadata.name": turn.Name}
	watcher := must(s.Watch(s.ctx, &v1alpha1.TurnList{}, client.InNamespace(turn.Namespace), byName))
	defer watcher.Stop()
	return timeAfter(shortPause, func() {
		s.create(turn)
		for change := range watcher.ResultChan() {
			if changed, ok := change.Object.(*v1alpha1.Turn); ok && changed.Finished() {
				s.awaitSuccess(changed)
				return
			}
		}
		check(errors.New("the watch has ended"))
	})
}

// benchStreaming holds every answer after its first piece, until all answers have begun.
func benchStreaming(b *bench) {
	const sessions, pieces = 500, 100
	var begun sync.WaitGroup
	begun.Add(sessions)
	prompt := b.model.On("Write.", scripted.Reply{Chunks: slices.Repeat([]string{"A few words. "}, pieces), Before: func(piece int) {
		if piece == 1 {
			begun.Done()
			begun.Wait()
		}
		time.Sleep(50 * time.Millisecond)
	}})
	s := b.startServer(b.dir, "--engine=builtin", fmt.Sprint("--max-turns=", sessions))
	var turns group
	for i := range sessions {
		session := s.open(rig.NewSession(fmt.Sprint("streaming-", i)))
		turns.start(func() { s.runTurn(session, prompt) })
	}
	turns.wait()
	b.report(absolute("500 builtin Sessions streaming at once, peak memory", s.peakMegabytes(), 1000, "MB"))
}
