package main

import (
	"fmt"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
)

const (
	turnRounds = 11
	// followUpDelay is the time from the end of a Turn to the user's next prompt.
	followUpDelay = 2 * time.Second
	// defaultMaxTurns is how many Turns a server runs at once.
	defaultMaxTurns = 8
)

func benchTurns(b *bench) {
	pi := b.recordPi()
	s := b.startServer(b.dir)
	session := s.open(rig.NewSession("bench"))
	compare := func(work string, piloop measure, limit float64) {
		took := medians(turnRounds, piloop, timedAfter(standbyPause, pi.run))
		b.report(ratio(work, took[0], "the same Pi command", took[1], limit))
	}

	compare("A follow-up Turn 2 s after the last", followUp(func() { s.runTurn(session, hello) }), 0.27)
	compare("The same with piloop run, start to exit", followUp(func() { s.piloop("run", "--session", session.Name, hello) }), noLimit)
	sessions := 0
	compare("A new Session and its first Turn", timed(func() {
		sessions++
		fresh := rig.NewSession(fmt.Sprint("fresh-", sessions))
		s.create(fresh)
		s.runTurn(fresh, hello)
	}), 1.25)
	compare("A queued Turn, right after the last", queued(s, session), 1.25)
}

// followUp starts the work followUpDelay after the work last ended.
func followUp(work func()) measure {
	var lastEnd time.Time
	return func() time.Duration {
		took := timeAfter(time.Until(lastEnd.Add(followUpDelay)), work)
		lastEnd = time.Now()
		return took
	}
}

// queued measures from the end of one Turn to the end of the next, which has waited behind it.
func queued(s *server, session *v1alpha1.Session) measure {
	return func() time.Duration {
		first := rig.NewTurn(session, hello)
		second := rig.NewTurn(session, hello)
		s.create(first)
		s.create(second)
		s.awaitSuccess(first)
		return timeAfter(0, func() { s.awaitSuccess(second) })
	}
}

func benchParallel(b *bench) {
	const sessions, turns = 50, 4
	pi := b.recordPi()
	s := b.startServer(b.dir)
	throughPiloop := timedAfter(2*time.Second, func() { s.runMany(sessions, turns) })
	byHand := timedAfter(2*time.Second, func() { pi.runMany(sessions, turns, defaultMaxTurns) })

	// In this order, a steady drift of the machine's speed cancels out.
	piloop := throughPiloop()
	baseline := byHand()
	baseline += byHand()
	piloop += throughPiloop()
	b.report(ratio("200 Turns over 50 Sessions", piloop/2, "the same commands under xargs -P", baseline/2, 1.25))
}
