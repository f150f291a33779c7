package main

import (
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const (
	soakUsers = 2
	// soakRest is longer than the timeouts of idle connections, and than the longest gap between two garbage collections.
	soakRest = 150 * time.Second
)

// leakMetrics are what a leak would add to.
var leakMetrics = []struct {
	name, metric, unit string
	scale, limit       float64
}{
	{name: "Goroutines", metric: "go_goroutines", unit: "more", scale: 1, limit: 5},
	{name: "Descriptors", metric: "process_open_fds", unit: "more", scale: 1, limit: 5},
	{name: "Live heap", metric: "go_gc_heap_live_bytes", unit: "MB more", scale: 1 << 20, limit: 15},
}

// soak is a server under a steady load.
type soak struct {
	*server
	model  *scripted.Model
	rounds atomic.Int64
}

// benchSoak compares the server at rest after a quarter of the load, which fills its bounded caches, and after all of it.
func benchSoak(b *bench) {
	duration, err := time.ParseDuration(os.Getenv("SOAK"))
	if err != nil {
		check(fmt.Errorf("use make soak: %w", err))
	}
	s := &soak{server: b.startServer(b.dir), model: b.model}
	early := s.metricsAfterLoad(duration / 4)
	late := s.metricsAfterLoad(duration * 3 / 4)

	b.report(absolute("Sessions that came and went in "+duration.String(), 2*float64(s.rounds.Load()), noLimit, ""))
	for _, each := range leakMetrics {
		before := numberIn(early, each.metric) / each.scale
		after := numberIn(late, each.metric) / each.scale
		r := absolute(each.name+" after that", after-before, each.limit, each.unit)
		r.piloop = fmt.Sprint(math.Round(after))
		r.against = "after a quarter of it"
		r.baseline = fmt.Sprint(math.Round(before))
		b.report(r)
	}
	if left := s.descendants(); len(left) > 0 {
		check(fmt.Errorf("processes are left: %v", left))
	}
}

// metricsAfterLoad keeps the server busy for so long, lets it come to rest, and returns its metrics.
func (s *soak) metricsAfterLoad(duration time.Duration) []byte {
	end := time.Now().Add(duration)
	var users group
	for range soakUsers {
		users.start(func() {
			for time.Now().Before(end) {
				s.round(int(s.rounds.Add(1)))
			}
		})
	}
	users.wait()
	time.Sleep(soakRest)
	return must(s.Kubectl("get", "--raw", "/metrics").Output())
}

// round is a Session's life: a Turn that leaves a process behind, a cancel, a diff, a fork and deletion.
func (s *soak) round(number int) {
	session := rig.NewSession(fmt.Sprint("round-", number))
	fork := newFork(session.Name)
	work := s.model.On("Work in "+session.Name, scripted.Bash("date >file; setsid sleep 600 >/dev/null 2>&1 &"), scripted.Say("Done."))
	endless := rig.NewTurn(session, s.model.On("Wait.", scripted.Bash("sleep 600")))
	// Another user may change the engine again before the Session is created, which only mixes the engines further.
	engine := engines.Names()[number%len(engines.Names())]

	for _, step := range []func(){
		func() { s.patchSettings(fmt.Sprintf(`{"loopEngine":{"provider":%q}}`, engine)) },
		func() { s.piloop("run", "--session", session.Name, work) },
		func() { s.create(endless) },
		func() { s.cancel(endless) },
		func() { s.piloop("diff", "session/"+session.Name) },
		func() { s.runTurn(s.open(fork), hello) },
		func() { check(s.Delete(s.ctx, session)) },
		func() { s.deleteSession(fork) },
	} {
		time.Sleep(standbyPause)
		step()
	}
}
