package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os/exec"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// count reads all of replayEvents.
func count(records iter.Seq2[events.Record, error]) error {
	want := replayEvents
	for _, err := range records {
		if want--; err != nil || want == 0 {
			return err
		}
	}
	return errors.New("the log ended early")
}

// readPage checks only that the page is whole, as nobody parses what the baseline prints either.
func readPage(ctx context.Context, server *rig.Server, session client.ObjectKey, after, limit int) error {
	page, err := server.Logs.Request("GET", session, "log").Param("after", fmt.Sprint(after)).Param("limit", fmt.Sprint(limit)).Stream(ctx)
	if err != nil {
		return err
	}
	defer page.Close()
	var body tail
	if _, err = io.Copy(&body, page); err == nil && !bytes.Contains(body, fmt.Appendf(nil, `{"seq":%d,`, after+limit)) {
		return fmt.Errorf("the page after %d ends early", after)
	}
	return err
}

// tail keeps enough of the end of a page to hold its last event.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const kept = 1024
	*t = append((*t)[max(len(*t)-kept, 0):], p[max(len(p)-kept, 0):]...)
	return len(p), nil
}

func readPages(ctx context.Context, server *rig.Server, session client.ObjectKey) (err error) {
	for after := 0; after < replayEvents && err == nil; after += v1alpha1.MaxPageEvents {
		err = readPage(ctx, server, session, after, v1alpha1.MaxPageEvents)
	}
	return err
}

// piped runs the command with a pipe for its output, as in a shell's pipeline.
func piped(command *exec.Cmd) error {
	var problems bytes.Buffer
	command.Stdout, command.Stderr = io.Discard, &problems
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w: %s", command, err, &problems)
	}
	return nil
}

func benchReplay(ctx context.Context, dir string) (rows []row, err error) {
	session, err := seedServer(ctx, dir, replayEvents)
	if err != nil {
		return nil, err
	}
	err = withServer(dir, func(server *rig.Server, _ *scripted.Model) error {
		query := piloopclient.Query{Session: client.ObjectKeyFromObject(session)}
		var took []time.Duration
		time.Sleep(2 * time.Second) // The server's own start is no part of the growth.
		growth, err := peakGrowth(server, func() (err error) {
			took, err = medians(9,
				timed(func() error {
					return piped(exec.CommandContext(ctx, "sqlite3", "-readonly", filepath.Join(server.DataDir(), "events.db"),
						"SELECT body FROM events WHERE session = '"+session.ID()+"' ORDER BY seq"))
				}),
				timed(func() error { return count(server.Logs.Follow(ctx, query)) }),
				timed(func() error { return readPages(ctx, server, query.Session) }),
				timed(func() error { return piped(server.Command("logs", "session/long", "-o", "jsonl")) }),
				timed(func() error { return piped(server.Command("logs", "session/long")) }),
				timed(func() error {
					for _, err := range server.Logs.Follow(ctx, query) {
						return err
					}
					return nil
				}),
			)
			return err
		})
		if err != nil {
			return err
		}
		const against = "the sqlite3 shell"
		rows = []row{
			ratio("100,000 events, streamed", took[1], against, took[0], 3),
			ratio("100,000 events, paged", took[2], against, took[0], 3),
			ratio("100,000 events, piloop logs -o jsonl", took[3], against, took[0], 0),
			ratio("100,000 events, piloop logs", took[4], against, took[0], 0),
			absolute("The first of those events", took[5].Seconds()*1000, 50, "ms"),
			absolute("The server's memory meanwhile", growth, 50, "MB more"),
		}
		pages, err := transcriptRows(ctx, server, session)
		rows = append(rows, pages...)
		return err
	})
	return rows, err
}

func benchMillion(ctx context.Context, dir string) (rows []row, err error) {
	const all, page = 1_000_000, 1000
	session, err := seedServer(ctx, dir, all)
	if err != nil {
		return nil, err
	}
	err = withServer(dir, func(server *rig.Server, _ *scripted.Model) error {
		pageAfter := func(after int) measure {
			return timed(func() error { return readPage(ctx, server, client.ObjectKeyFromObject(session), after, page) })
		}
		pages, err := medians(41, pageAfter(all-page), pageAfter(0))
		other := rig.NewSession("other")
		if err := errors.Join(err, server.OpenSession(ctx, other)); err != nil {
			return err
		}
		turn := after(settle, func() error { return runTurn(ctx, server, other) })
		calm, err := medians(3, turn)
		if err != nil {
			return err
		}

		time.Sleep(settle)
		start := time.Now()
		err = server.Delete(ctx, session)
		beside, turnErr := timed(func() error { return runTurn(ctx, server, other) })()
		err = errors.Join(err, turnErr, awaitDeletion(ctx, server, session))
		rows = []row{
			ratio("The last page of 1,000,000 events", pages[0], "the first page", pages[1], 1.5),
			absolute("Deleting that Session", time.Since(start).Seconds(), 0, "s"),
			ratio("A follow-up Turn in another Session meanwhile", beside, "the same at rest", calm[0], 0),
		}
		return err
	})
	return rows, err
}

func awaitDeletion(ctx context.Context, server *rig.Server, session *v1alpha1.Session) error {
	for ; ; time.Sleep(2 * time.Millisecond) {
		if err := server.Get(ctx, client.ObjectKeyFromObject(session), &v1alpha1.Session{}); err != nil {
			return client.IgnoreNotFound(err)
		}
	}
}
