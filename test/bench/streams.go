package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const (
	deltas = 200
	// deltaInterval is that of a model which writes 50 pieces a second.
	deltaInterval = 20 * time.Millisecond
)

// writeTimes holds when the model wrote each delta.
type writeTimes [deltas]atomic.Pointer[time.Time]

// subscribers follow the Turns of one Session.
type subscribers struct {
	reading int
	// stalled adds a subscriber that reads nothing.
	stalled bool
	// delays are those of every delta to every reading subscriber, over all Turns so far.
	delays []time.Duration
}

// benchSubscribers times each delta from when the model writes it, so Pi's share is included.
func benchSubscribers(b *bench) {
	s, session := b.startWithLongLog(b.dir, replayEvents)
	many := &subscribers{reading: 199, stalled: true}
	one := &subscribers{reading: 1}
	took := medians(3,
		func() time.Duration { return many.timeTurn(b, s, session) },
		func() time.Duration { return one.timeTurn(b, s, session) })

	delay := ratio("A delta to 200 subscribers, one stalled, 99th percentile", p99(many.delays), "one subscriber", p99(one.delays), 20)
	delay.figure = millis(p99(many.delays))
	delay.unit = " ms"
	b.report(delay, ratio("The Turn that they watch", took[0], "the same with one", took[1], 1.05))
}

func (subs *subscribers) timeTurn(b *bench, s *server, session *v1alpha1.Session) time.Duration {
	ctx, unsubscribe := context.WithCancel(b.ctx)
	defer unsubscribe()
	key := client.ObjectKeyFromObject(session)
	if subs.stalled {
		s.subscribeAndStall(ctx, key)
	}
	var written writeTimes
	prompt := b.model.On("Write.", scripted.Reply{Chunks: slices.Repeat([]string{"word."}, deltas), Before: func(i int) {
		time.Sleep(deltaInterval)
		written[i].Store(new(time.Now()))
	}})
	turn := rig.NewTurn(session, prompt)
	turn.Name = fmt.Sprint("turn-", time.Now().UnixNano())
	query := piloopclient.Query{Session: key, Turn: turn.Name}

	var readers sync.WaitGroup
	delaysByReader := make([][]time.Duration, subs.reading)
	for i := range subs.reading {
		readers.Go(func() { delaysByReader[i] = s.deltaDelays(ctx, query, &written) })
	}
	took := timeAfter(2*standbyPause, func() {
		s.create(turn)
		s.awaitSuccess(turn)
	})
	readers.Wait()
	delays := slices.Concat(delaysByReader...)
	if len(delays) != subs.reading*deltas {
		check(fmt.Errorf("%d subscribers got %d deltas", subs.reading, len(delays)))
	}
	subs.delays = append(subs.delays, delays...)
	return took
}

// subscribeAndStall asks for far more than any buffer holds, on a connection of its own, and reads none of it.
func (s *server) subscribeAndStall(ctx context.Context, session client.ObjectKey) {
	config := rest.CopyConfig(s.Config)
	config.NextProtos = []string{"http/1.1"}
	stalled := must(piloopclient.New(config))
	must(stalled.Request(http.MethodGet, session, "log").Param("follow", "true").Stream(ctx)) // The context closes the stream.
}

// deltaDelays follows a Turn to its end, and returns how long each delta took to arrive.
func (s *server) deltaDelays(ctx context.Context, query piloopclient.Query, written *writeTimes) []time.Duration {
	var delays []time.Duration
	for record, err := range s.Logs.Follow(ctx, query) {
		if err != nil || record.Type == events.StatusIdle {
			break
		}
		if record.Type == events.PreviewDelta {
			delays = append(delays, time.Since(*written[len(delays)].Load()))
		}
	}
	return delays
}
