package events

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mattn/go-sqlite3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

var (
	log  *Log
	path string
)

var _ = BeforeEach(func() {
	path = filepath.Join(GinkgoT().TempDir(), "odd ?#% name.db")
	reopen()
})

func reopen() {
	GinkgoHelper()
	var err error
	log, err = Open(context.Background(), path)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(log.Close)
}

func said(turn, text string) Event {
	event := NewText(AgentMessage, text)
	event.Turn = turn
	return event
}

func decoded(records iter.Seq2[Record, error]) (all []Event) {
	GinkgoHelper()
	for record, err := range records {
		Expect(err).NotTo(HaveOccurred())
		event, err := record.Event()
		Expect(err).NotTo(HaveOccurred())
		Expect(event.Seq).To(Equal(record.Seq))
		all = append(all, event)
	}
	return all
}

// stored lists events as "seq:text".
func stored(query Query) (lines []string) {
	GinkgoHelper()
	for _, event := range decoded(log.Read(context.Background(), query)) {
		lines = append(lines, fmt.Sprint(event.Seq, ":", event.Text()))
	}
	return lines
}

// whileBlocked holds the writer until the writes have all arrived, and returns their errors.
func whileBlocked(writes ...func() error) []error {
	blocked, release := make(chan struct{}), make(chan struct{})
	var all sync.WaitGroup
	all.Go(func() {
		_ = log.write("blocker", nil, func(*transaction, int64) error {
			close(blocked)
			<-release
			return nil
		})
	})
	<-blocked
	errs := make([]error, len(writes))
	for i, write := range writes {
		all.Go(func() { errs[i] = write() })
	}
	Eventually(func() int {
		log.writer.mu.Lock()
		defer log.writer.mu.Unlock()
		return len(log.writer.queue)
	}).WithTimeout(time.Minute).Should(Equal(len(writes)))
	close(release)
	all.Wait()
	return errs
}

var _ = Describe("Log", func() {
	It("numbers each Session's events from 1, across restarts", func() {
		Expect(log.Append("a", said("t", "x"), said("t", "y"))).To(Succeed())
		Expect(log.Append("b", said("t", "other"))).To(Succeed())
		Expect(log.Close()).To(Succeed())
		Expect(log.Append("a", said("t", "late"))).To(MatchError(ErrClosed))
		reopen()
		Expect(log.Append("a", said("t", "z"))).To(Succeed())

		Expect(stored(Query{Session: "a"})).To(Equal([]string{"1:x", "2:y", "3:z"}))
		Expect(stored(Query{Session: "a", After: 2})).To(Equal([]string{"3:z"}))
		Expect(stored(Query{Session: "b"})).To(Equal([]string{"1:other"}))
	})

	It("syncs each commit, in files that only the user can read", func(ctx context.Context) {
		var mode string
		var synchronous int
		row := log.writer.tx.conn.QueryRowContext(ctx, "SELECT * FROM pragma_journal_mode, pragma_synchronous")
		Expect(row.Scan(&mode, &synchronous)).To(Succeed())
		Expect(mode).To(Equal("wal"))
		Expect(synchronous).To(Equal(2), "FULL")
		for _, file := range []string{path, path + "-wal"} {
			Expect(os.Stat(file)).To(HaveField("Mode()", os.FileMode(0o600)))
		}
	})

	Describe("committing", func() {
		onCommit := func(hook func() int) {
			Expect(log.writer.tx.conn.Raw(func(conn any) error {
				conn.(*sqlite3.SQLiteConn).RegisterCommitHook(hook)
				return nil
			})).To(Succeed())
		}

		It("lets appends that arrive during one commit share the next", func() {
			var commits atomic.Int32
			onCommit(func() int { commits.Add(1); return 0 })
			appends := make([]func() error, 40)
			for i := range appends {
				appends[i] = func() error { return log.Append(fmt.Sprint(i%2), said("t", "x")) }
			}
			Expect(errors.Join(whileBlocked(appends...)...)).To(Succeed())
			Expect(commits.Load()).To(BeEquivalentTo(2), "the blocker's, and one for all the appends")
			Expect(stored(Query{Session: "1", After: 19})).To(Equal([]string{"20:x"}))
		})

		It("notifies nobody of an append whose commit fails, and leaves no gap", func(ctx context.Context) {
			subscription := log.Subscribe(Query{Session: "a"})
			defer subscription.Close()
			Expect(decoded(subscription.Next(ctx))).To(BeEmpty())

			onCommit(func() int { return 1 })
			Expect(log.Append("a", said("t", "lost"))).NotTo(Succeed())
			Expect(decoded(subscription.Next(ctx))).To(BeEmpty())

			onCommit(nil)
			Expect(log.Append("a", said("t", "kept"))).To(Succeed())
			Expect(stored(Query{Session: "a"})).To(Equal([]string{"1:kept"}))
		})

		It("fails only the append that does not fit on the disk", func(ctx context.Context) {
			Expect(log.writer.tx.conn.ExecContext(ctx, "PRAGMA max_page_count = 100")).Error().NotTo(HaveOccurred())
			errs := whileBlocked(
				func() error { return log.Append("a", said("t", "small")) },
				func() error { return log.Append("b", said("t", "small"), said("t", strings.Repeat("x", 1<<20))) },
			)
			Expect(errs).To(HaveExactElements(Succeed(), MatchError(ContainSubstring("disk is full"))))
			Expect(stored(Query{Session: "a"})).To(Equal([]string{"1:small"}))
			Expect(stored(Query{Session: "b"})).To(BeEmpty())
		})
	})

	Describe("Turns", func() {
		totalsOf := func(turns int64) Totals {
			usage := Usage{InputTokens: 100 * turns, OutputTokens: 10 * turns, CacheReadTokens: 3 * turns, CacheWriteTokens: 4 * turns}
			usage.Estimated = true
			return Totals{Requests: 2 * turns, Usage: usage, CostUSD: 0.25 * float64(turns), Priced: true}
		}
		run := func(uid, name string) {
			turn := &TurnRecord{UID: uid, Session: "a", Name: name}
			Expect(log.Claim(turn, said(name, uid))).To(Succeed())
			turn.Reason = "completed"
			turn.Totals = totalsOf(1)
			Expect(log.Finish(turn, said(name, "end"))).To(Succeed())
		}

		It("lets only one of many claims of a UID succeed, also after a restart", func() {
			claim := func() error { return log.Claim(&TurnRecord{UID: "u", Session: "a"}, said("t", "prompt")) }
			Expect(whileBlocked(claim, claim, claim)).To(ConsistOf(Succeed(), MatchError(ErrClaimed), MatchError(ErrClaimed)))
			Expect(log.Close()).To(Succeed())
			reopen()
			Expect(claim()).To(MatchError(ErrClaimed))
			Expect(stored(Query{Session: "a"})).To(Equal([]string{"1:prompt"}))
		})

		It("keeps outcomes and totals, and knows what is unfinished", func(ctx context.Context) {
			run("u1", "one")
			run("u2", "two")
			Expect(log.Claim(&TurnRecord{UID: "u3", Session: "a"}, said("three", "x"))).To(Succeed())

			Expect(log.Turn(ctx, "u2")).To(And(
				HaveField("Reason", "completed"), HaveField("FirstSeq", int64(3)), HaveField("LastSeq", int64(4))))
			Expect(log.Turn(ctx, "unknown")).To(BeNil())
			Expect(log.TurnsToRecover(ctx)).To(HaveExactElements(HaveField("UID", "u3")))
			Expect(log.SessionTotals(ctx, "a", "")).To(Equal(totalsOf(2)))
			Expect(log.SessionTotals(ctx, "a", "u1")).To(Equal(totalsOf(1)))
		})

		It("selects the events of every Turn that had a name", func() {
			run("u1", "again")
			run("u2", "other")
			run("u3", "again")
			Expect(stored(Query{Session: "a", Turn: "again"})).To(Equal([]string{"1:u1", "2:end", "5:u3", "6:end"}))
			Expect(stored(Query{Session: "a", Turn: "again", After: 4})).To(Equal([]string{"5:u3", "6:end"}))
			Expect(stored(Query{Session: "a", Turn: "unknown"})).To(BeEmpty())
		})

		It("deletes one Session, and no other", func(ctx context.Context) {
			run("u1", "one")
			Expect(log.Append("b", said("t", "other"))).To(Succeed())
			Expect(log.DeleteSession("a")).To(Succeed())
			Expect(stored(Query{Session: "a"})).To(BeEmpty())
			Expect(log.Turn(ctx, "u1")).To(BeNil())
			Expect(stored(Query{Session: "b"})).To(HaveLen(1))
		})
	})

	Describe("formats", func() {
		BeforeEach(func() {
			Expect(log.Append("a", said("t", "x"))).To(Succeed())
			Expect(log.Close()).To(Succeed())
		})
		migrateWith := func(ctx context.Context, more ...string) error {
			db, err := sqlitefile.Open(ctx, path, append(migrations[:len(migrations):len(migrations)], more...))
			if err != nil {
				return err
			}
			return db.Close()
		}

		It("refuses a file from a newer version", func(ctx context.Context) {
			Expect(migrateWith(ctx, "CREATE TABLE future (x)")).To(Succeed())
			Expect(Open(ctx, path)).Error().To(MatchError(sqlitefile.ErrNewerFormat))
		})

		It("leaves the file as it was when a migration fails", func(ctx context.Context) {
			Expect(migrateWith(ctx, "DELETE FROM events", "NOT SQL")).NotTo(Succeed())
			reopen()
			Expect(stored(Query{Session: "a"})).To(HaveLen(1))
		})
	})
})
