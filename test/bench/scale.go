package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/test/rig"
)

const (
	burstSessions        = 500
	burstTurnsPerSession = 10
)

// runMany creates Sessions and their Turns, one Session after the other as from a file.
// It returns the name of each Turn's Session, in the order in which the Turns succeeded.
func (s *server) runMany(sessions, turns int) []string {
	var now v1alpha1.TurnList
	check(s.List(s.ctx, &now, client.Limit(1)))
	succeeded := must(s.Watch(s.ctx, &now,
		client.MatchingFields{"status.phase": string(v1alpha1.TurnSucceeded)},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: now.ResourceVersion}}))
	defer succeeded.Stop()

	var creator group
	creator.start(func() {
		for i := range sessions {
			session := rig.NewSession(fmt.Sprint("s", now.ResourceVersion, "-", i))
			s.create(session)
			for range turns {
				s.create(rig.NewTurn(session, hello))
			}
		}
	})
	var order []string
	for len(order) < sessions*turns {
		select {
		case change := <-succeeded.ResultChan():
			turn, isTurn := change.Object.(*v1alpha1.Turn)
			if !isTurn {
				check(fmt.Errorf("the watch ended: %v", change.Object))
			}
			if change.Type == watch.Added {
				order = append(order, turn.SessionKey().Name)
			}
		case <-time.After(2 * time.Minute):
			creator.wait()
			check(fmt.Errorf("only %d Turns have succeeded", len(order)))
		}
	}
	creator.wait()
	return order
}

func benchHistory(b *bench) {
	s := b.startWithFakePi(b.dir)
	// timeNextTurn runs so many Turns first, and times the Turn that follows them.
	timeNextTurn := func(session *v1alpha1.Session, before int) time.Duration {
		for range before {
			s.runTurn(session, hello)
		}
		return timeAfter(standbyPause, func() { s.runTurn(session, hello) })
	}
	old := s.open(rig.NewSession("old"))
	for range 499 {
		s.runTurn(old, hello)
	}
	sessions := 0
	took := medians(9,
		func() time.Duration { return timeNextTurn(old, 1) }, // Like Turn 5, it must directly follow a Turn of its own Session.
		func() time.Duration {
			sessions++
			return timeNextTurn(s.open(rig.NewSession(fmt.Sprint("young-", sessions))), 4)
		})
	b.report(ratio("Turn 500 of a Session, piloop's own share", took[0], "Turn 5", took[1], 2))
}

// benchCrowd fills a server with two bursts of 5,000 Turns, and then uses it with the real Pi.
func benchCrowd(b *bench) {
	dir := b.subdir("full")
	full := b.startWithFakePi(dir)
	benchBurst(b, full)
	full.runMany(burstSessions, burstTurnsPerSession)
	b.report(absolute("The server's peak memory in two such bursts", full.peakMegabytes(), 600, "MB"))
	full.stop()

	session := rig.NewSession("bench")
	restart := timeAfter(0, func() {
		full = b.startServer(dir)
		full.create(session)
		full.runTurn(session, hello)
	})
	b.report(absolute("A restart with 10,000 Turns, to the end of a new one", restart.Seconds(), 7, "s"))

	empty := b.startServer(b.subdir("empty"))
	empty.open(rig.NewSession(session.Name))
	took := medians(turnRounds,
		timedAfter(standbyPause, func() { full.runTurn(session, hello) }),
		timedAfter(standbyPause, func() { empty.runTurn(session, hello) }))
	b.report(ratio("A Turn beside 10,000 others in 1,000 Sessions", took[0], "on an empty server", took[1], 1.3))

	const idleTime = 30 * time.Second
	before := full.processorTime()
	time.Sleep(idleTime)
	used := full.processorTime() - before
	b.report(
		absolute("That server's memory", full.residentMegabytes(), 600, "MB"),
		absolute("Its processor time when idle", 100*float64(used)/float64(idleTime), 1, "%"))
	benchPages(b, full,
		page{work: "The dashboard's overview of 10,000 Turns", text: "Succeeded"},
		page{work: "That overview, filtered by text", path: "?text=hello", text: hello})
}

// benchBurst runs 5,000 Turns at once, and meanwhile keeps timing a read.
func benchBurst(b *bench, s *server) {
	probing, stopProbing := context.WithCancel(b.ctx)
	defer stopProbing()
	var prober group
	var reads []time.Duration
	read := timed(func() { check(s.Get(b.ctx, piloopclient.SettingsKey, &v1alpha1.Settings{})) })
	prober.start(func() {
		for probing.Err() == nil {
			reads = append(reads, read())
		}
	})
	var order []string
	took := timeAfter(0, func() { order = s.runMany(burstSessions, burstTurnsPerSession) })
	stopProbing()
	prober.wait()

	// With a fair queue, a Session's next Turn follows within one round, which is one Turn of every other Session.
	rounds := float64(longestGap(order)) / burstSessions
	b.report(
		absolute("5,000 Turns at once over 500 Sessions, piloop's own share", took.Seconds(), noLimit, "s"),
		absolute("A read meanwhile, 99th percentile", millis(p99(reads)), 250, "ms"),
		absolute("The longest that a Session waited for its next Turn", rounds, 1.5, "rounds"))
}

// longestGap is the greatest distance between one occurrence of a name and the next.
func longestGap(names []string) int {
	longest := 0
	lastSeen := map[string]int{}
	for i, name := range names {
		if before, seen := lastSeen[name]; seen {
			longest = max(longest, i-before)
		}
		lastSeen[name] = i
	}
	return longest
}
