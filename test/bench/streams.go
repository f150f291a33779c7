package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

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

func p99(samples []time.Duration) time.Duration {
	slices.Sort(samples)
	return samples[(len(samples)-1)*99/100]
}

// benchSubscribers times each delta from the model's writing it, so Pi's share is included.
func benchSubscribers(ctx context.Context, dir string) (rows []row, err error) {
	session, err := seedServer(ctx, dir, replayEvents)
	if err != nil {
		return nil, err
	}
	err = withServer(dir, func(server *rig.Server, model *scripted.Model) error {
		key, delays := client.ObjectKeyFromObject(session), map[int][]time.Duration{}
		watchedBy := func(subscribers int) measure {
			return func() (time.Duration, error) {
				ctx, leave := context.WithCancel(ctx)
				defer leave()
				reading := subscribers
				if subscribers > 1 {
					reading--
					if err := stall(ctx, server, key); err != nil {
						return 0, err
					}
				}
				turn := rig.NewTurn(session, "Write.")
				turn.Name = fmt.Sprint("turn-", time.Now().UnixNano())
				var written [deltas]atomic.Pointer[time.Time]
				model.On("Write.", scripted.Reply{Chunks: slices.Repeat([]string{"word."}, deltas), Before: func(i int) {
					time.Sleep(deltaInterval)
					written[i].Store(new(time.Now()))
				}})
				var readers sync.WaitGroup
				heard := make([][]time.Duration, reading)
				for i := range reading {
					readers.Go(func() { heard[i] = listen(ctx, server, piloopclient.Query{Session: key, Turn: turn.Name}, written[:]) })
				}
				took, err := after(2*settle, func() error { return errors.Join(server.Create(ctx, turn), awaitSuccess(ctx, server, turn)) })()
				if err != nil {
					return 0, err
				}
				readers.Wait()
				all := slices.Concat(heard...)
				if delays[subscribers] = append(delays[subscribers], all...); len(all) != reading*deltas {
					return 0, fmt.Errorf("%d subscribers heard %d deltas", reading, len(all))
				}
				return took, nil
			}
		}
		took, err := medians(3, watchedBy(200), watchedBy(1))
		if err != nil {
			return err
		}
		delay := ratio("A delta to 200 subscribers, one stalled, 99th percentile", p99(delays[200]), "one subscriber", p99(delays[1]), 20)
		delay.figure, delay.unit = p99(delays[200]).Seconds()*1000, " ms"
		rows = []row{delay, ratio("The Turn that they watch", took[0], "the same with one", took[1], 1.02)}
		return nil
	})
	return rows, err
}

// stall asks, on a connection of its own, for far more than any buffer holds, and reads none of it.
func stall(ctx context.Context, server *rig.Server, session client.ObjectKey) error {
	config := rest.CopyConfig(server.Config)
	config.NextProtos = []string{"http/1.1"}
	stalled, err := piloopclient.New(config)
	if err == nil {
		_, err = stalled.Request("GET", session, "log").Param("follow", "true").Stream(ctx) // The context closes it.
	}
	return err
}

func listen(ctx context.Context, server *rig.Server, query piloopclient.Query, written []atomic.Pointer[time.Time]) (delays []time.Duration) {
	for record, err := range server.Logs.Follow(ctx, query) {
		if err != nil || record.Type == events.StatusIdle {
			break
		}
		if record.Type == events.PreviewDelta {
			delays = append(delays, time.Since(*written[len(delays)].Load()))
		}
	}
	return delays
}

// flood has the stand-in print what Pi does for 21 images of 9 MB: each in a tool's result, and repeated.
const flood = `image() { head -c 12000000 /dev/zero | tr '\0' A; }; for i in $(seq 21); do ` +
	`echo '{"type":"message_end","message":{"role":"assistant","content":[{"type":"toolCall","id":"c","name":"read","arguments":{}}],"usage":{"input":1,"output":1},"stopReason":"toolUse"}}'; ` +
	`printf '{"type":"message_end","message":{"role":"toolResult","toolCallId":"c","isError":false,"content":[{"type":"image","mimeType":"image/png","data":"'; image; echo '"}]}}'; ` +
	`printf '{"type":"turn_end","data":"'; image; echo '"}'; done`

func benchOutput(ctx context.Context, dir string) (rows []row, err error) {
	err = withStandIn(dir, func(server *rig.Server) error {
		session := rig.NewSession("flood")
		if err := errors.Join(server.OpenSession(ctx, session), runTurn(ctx, server, session)); err != nil {
			return err
		}
		start, turn := time.Now(), rig.NewTurn(session, flood)
		growth, err := peakGrowth(server, func() error { return errors.Join(server.Create(ctx, turn), awaitSuccess(ctx, server, turn)) })
		if err == nil && turn.Status.Usage.Requests != 22 {
			err = fmt.Errorf("the flood had %d requests", turn.Status.Usage.Requests)
		}
		rows = []row{absolute("500 MB of output in lines of 12 MB", growth, 100, "MB more")}
		rows[0].piloop = millis(time.Since(start))
		return err
	})
	return rows, err
}
