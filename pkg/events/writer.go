package events

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"sync"
)

// A statement inserts at most this many events, which bounds how many statements SQLite caches.
const rowsPerInsert = 16

// write is what one caller wants stored atomically.
type write struct {
	session string
	records []Record
	// minHead, if it is above the Session's last seq, makes the records begin after it.
	minHead   int64
	spendings []Spending
	// change, if set, runs in the same transaction. head is the seq that precedes the records.
	change func(tx *transaction, head int64) error

	stored []Record
	done   chan error
}

// writer is the one goroutine that changes the database. Writes that arrive during a commit share
// the next one, so a single write does not wait and concurrent writes share one fsync.
type writer struct {
	tx  transaction
	hub *hub

	mu      sync.Mutex
	arrived sync.Cond
	queue   []*write
	closed  bool
	stopped chan struct{}
}

// transaction is the writer's connection, between BEGIN and COMMIT.
type transaction struct {
	ctx  context.Context
	conn *sql.Conn
	// heads remembers the last seq of each Session.
	heads map[string]int64
}

func startWriter(ctx context.Context, db *sql.DB, hub *hub) (*writer, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	tx := transaction{ctx: ctx, conn: conn, heads: map[string]int64{}}
	w := &writer{tx: tx, hub: hub, stopped: make(chan struct{})}
	w.arrived.L = &w.mu
	go w.run()
	return w, nil
}

func (w *writer) submit(write *write) error {
	write.done = make(chan error, 1)
	w.mu.Lock()
	if w.closed {
		w.mu.Unlock()
		return ErrClosed
	}
	w.queue = append(w.queue, write)
	w.arrived.Signal()
	w.mu.Unlock()
	return <-write.done
}

func (w *writer) stop() error {
	w.mu.Lock()
	w.closed = true
	w.arrived.Signal()
	w.mu.Unlock()
	<-w.stopped
	return w.tx.conn.Close()
}

func (w *writer) run() {
	defer close(w.stopped)
	for batch := w.next(); len(batch) > 0; batch = w.next() {
		w.commit(batch)
	}
}

// next waits for writes, and returns none once the writer is closed and drained.
func (w *writer) next() []*write {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) == 0 && !w.closed {
		w.arrived.Wait()
	}
	batch := w.queue
	w.queue = nil
	return batch
}

func (w *writer) commit(batch []*write) {
	err := w.tx.store(batch)
	if err != nil && len(batch) > 1 {
		for alone := range slices.Chunk(batch, 1) { // One write's fault must not fail the others.
			w.commit(alone)
		}
		return
	}
	for _, write := range batch {
		if err == nil {
			w.hub.publish(write.session, write.stored)
		}
		write.done <- err
	}
}

// store commits the whole batch, or none of it.
func (tx *transaction) store(batch []*write) error {
	if _, err := tx.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	err := tx.apply(batch)
	if err == nil {
		_, err = tx.exec("COMMIT")
	}
	if err != nil {
		clear(tx.heads)
		_, _ = tx.exec("ROLLBACK") // This fails where SQLite has already rolled back, as on a full disk.
	}
	return err
}

// apply collects the events of consecutive writes, so that they share INSERT statements.
func (tx *transaction) apply(batch []*write) error {
	var rows [][]any
	for _, write := range batch {
		head, err := tx.head(write.session)
		if err != nil {
			return err
		}
		head = max(head, write.minHead)
		write.stored = write.stored[:0]
		for i, record := range write.records {
			record = record.numbered(head + int64(i) + 1)
			write.stored = append(write.stored, record)
			rows = append(rows, []any{write.session, record.Seq, record.Turn, string(record.Type), string(record.JSON)})
			tx.heads[write.session] = record.Seq
		}
		if err := tx.insertSpendings(write.session, write.spendings); err != nil {
			return err
		}
		if write.change == nil {
			continue
		}
		if err := tx.insert(rows); err != nil { // The change must see the events before it.
			return err
		}
		rows = nil
		if err := write.change(tx, head); err != nil {
			return err
		}
	}
	return tx.insert(rows)
}

func (tx *transaction) insert(rows [][]any) error {
	for chunk := range slices.Chunk(rows, rowsPerInsert) {
		// With OR ROLLBACK, SQLite keeps no journal for undoing this statement alone.
		statement := "INSERT OR ROLLBACK INTO events VALUES (?,?,?,?,?)" + strings.Repeat(",(?,?,?,?,?)", len(chunk)-1)
		if _, err := tx.exec(statement, slices.Concat(chunk...)...); err != nil {
			return err
		}
	}
	return nil
}

func (tx *transaction) head(session string) (int64, error) {
	head, known := tx.heads[session]
	if known {
		return head, nil
	}
	err := tx.conn.QueryRowContext(tx.ctx, selectHead, session).Scan(&head)
	return head, err
}

func (tx *transaction) exec(statement string, args ...any) (sql.Result, error) {
	return tx.conn.ExecContext(tx.ctx, statement, args...)
}
