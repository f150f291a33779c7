package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/test/rig"
)

const replayEvents = 100_000

func benchReplay(b *bench) {
	s, session := b.startWithLongLog(b.dir, replayEvents)
	time.Sleep(2 * time.Second) // The server's own start must not count as growth.
	selectAll := "SELECT body FROM events WHERE session = '" + session.ID() + "' ORDER BY seq"
	database := filepath.Join(s.DataDir(), "events.db")
	var took []time.Duration
	growth := s.peakGrowth(func() {
		took = medians(9,
			timed(func() { runPiped(exec.CommandContext(b.ctx, "sqlite3", "-readonly", database, selectAll)) }),
			timed(func() { s.stream(session, replayEvents) }),
			timed(func() { s.readAllPages(session) }),
			timed(func() { s.piloop("logs", "session/"+session.Name, "-o", "jsonl") }),
			timed(func() { s.piloop("logs", "session/"+session.Name) }),
			timed(func() { s.stream(session, 1) }))
	})
	const against = "the sqlite3 shell"
	b.report(
		ratio("100,000 events, streamed", took[1], against, took[0], 6),
		ratio("100,000 events, paged", took[2], against, took[0], 6),
		ratio("100,000 events, piloop logs -o jsonl", took[3], against, took[0], noLimit),
		ratio("100,000 events, piloop logs", took[4], against, took[0], noLimit),
		absolute("The first of those events", millis(took[5]), 50, "ms"),
		absolute("The server's memory meanwhile", growth, 50, "MB more"))
	benchPages(b, s, page{
		work: "The dashboard's page of that Session",
		path: "sessions/default/" + session.Name,
		text: fmt.Sprintf(`id="event-%d"`, replayEvents),
	})
}

func benchMillion(b *bench) {
	const all, pageSize = 1_000_000, 1000
	s, session := b.startWithLongLog(b.dir, all)
	pages := medians(41,
		timed(func() { s.readPage(session, all-pageSize, pageSize) }),
		timed(func() { s.readPage(session, 0, pageSize) }))
	b.report(ratio("The last page of 1,000,000 events", pages[0], "the first page", pages[1], 1.5))

	other := s.open(rig.NewSession("other"))
	otherTurn := func() { s.runTurn(other, hello) }
	atRest := medians(3, timedAfter(standbyPause, otherTurn))
	var duringDeletion time.Duration
	deletion := timeAfter(standbyPause, func() {
		check(s.Delete(b.ctx, session))
		duringDeletion = timeAfter(shortPause, otherTurn)
		s.awaitDeletion(session)
	})
	b.report(
		absolute("Deleting that Session", deletion.Seconds(), noLimit, "s"),
		ratio("A follow-up Turn in another Session meanwhile", duringDeletion, "the same at rest", atRest[0], noLimit))
}

// stream follows the Session's log until it has had so many events.
func (s *server) stream(session *v1alpha1.Session, count int) {
	for _, err := range s.Logs.Follow(s.ctx, piloopclient.Query{Session: client.ObjectKeyFromObject(session)}) {
		check(err)
		count--
		if count == 0 {
			return
		}
	}
	check(errors.New("the log ended early"))
}

func (s *server) readAllPages(session *v1alpha1.Session) {
	for after := 0; after < replayEvents; after += v1alpha1.MaxPageEvents {
		s.readPage(session, after, v1alpha1.MaxPageEvents)
	}
}

// readPage checks only that the page has its last event, because nothing parses the baseline's output either.
func (s *server) readPage(session *v1alpha1.Session, after, limit int) {
	request := s.Logs.Request(http.MethodGet, client.ObjectKeyFromObject(session), "log")
	body := must(request.Param("after", fmt.Sprint(after)).Param("limit", fmt.Sprint(limit)).Stream(s.ctx))
	defer body.Close()
	var end tailWriter
	must(io.Copy(&end, body))
	if !bytes.Contains(end, fmt.Appendf(nil, `{"seq":%d,`, after+limit)) {
		check(fmt.Errorf("the page after %d ends early", after))
	}
}

// tailWriter keeps enough of the end of a page to hold its last event.
type tailWriter []byte

func (t *tailWriter) Write(p []byte) (int, error) {
	const kept = 1024
	*t = append((*t)[max(len(*t)-kept, 0):], p[max(len(p)-kept, 0):]...)
	return len(p), nil
}
