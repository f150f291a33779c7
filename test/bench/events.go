package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
)

const (
	appendSessions    = 32
	appendsPerSession = 200
)

func sampleEvent() events.Event {
	event := events.NewText(events.AgentMessage, strings.Repeat("Some words of an answer. ", 8))
	event.Turn = "a-turn"
	return event
}

// benchAppends gets its baseline from the same code, by letting only one Session append at a time.
func benchAppends(b *bench) {
	took := medians(7,
		func() time.Duration { return timeAppends(b, false) },
		func() time.Duration { return timeAppends(b, true) })
	rate := func(d time.Duration) string {
		return fmt.Sprintf("%.0f/s", appendSessions*appendsPerSession/d.Seconds())
	}
	b.report(row{
		work:     "Durable appends from 32 Sessions",
		piloop:   rate(took[0]),
		against:  "one transaction for each event",
		baseline: rate(took[1]),
		figure:   float64(took[1]) / float64(took[0]),
		limit:    5,
		atLeast:  true,
	})
}

func timeAppends(b *bench, oneAtATime bool) time.Duration {
	log := must(events.Open(b.ctx, filepath.Join(b.dir, fmt.Sprint(time.Now().UnixNano(), ".db"))))
	defer log.Close()
	var mu sync.Mutex
	appendOne := func(session string) {
		event := sampleEvent()
		if oneAtATime {
			mu.Lock()
			defer mu.Unlock()
		}
		check(log.Append(session, event))
	}
	return timeAfter(0, func() {
		var sessions group
		for i := range appendSessions {
			session := fmt.Sprintf("sess_%032x", i)
			sessions.start(func() {
				for range appendsPerSession {
					appendOne(session)
				}
			})
		}
		sessions.wait()
	})
}

// fillLog adds events to a Session's log. The Session's node must not be running.
func (b *bench) fillLog(dataDir string, session *v1alpha1.Session, count int) {
	log := must(events.Open(b.ctx, filepath.Join(dataDir, "events.db")))
	defer log.Close()
	batch := make([]events.Event, 10_000)
	for range count / len(batch) {
		for i := range batch {
			batch[i] = sampleEvent()
		}
		check(log.Append(session.ID(), batch...))
	}
}

// startWithLongLog starts a server that has a Session with so many events.
func (b *bench) startWithLongLog(dir string, count int) (*server, *v1alpha1.Session) {
	s := b.startServer(dir)
	session := s.open(rig.NewSession("long"))
	s.stop()
	b.fillLog(s.DataDir(), session, count)
	return b.startServer(dir), session
}
