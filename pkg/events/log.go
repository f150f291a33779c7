package events

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

// migrations lead to the current format of events.db.
var migrations = []string{`
	CREATE TABLE events (
		session TEXT    NOT NULL,
		seq     INTEGER NOT NULL,
		turn    TEXT    NOT NULL,
		type    TEXT    NOT NULL,
		body    TEXT    NOT NULL,
		UNIQUE (session, seq)
	) STRICT;

	CREATE TABLE turns (
		uid                TEXT    NOT NULL PRIMARY KEY,
		session            TEXT    NOT NULL,
		namespace          TEXT    NOT NULL,
		session_name       TEXT    NOT NULL,
		name               TEXT    NOT NULL,
		engine             TEXT    NOT NULL,
		model              TEXT    NOT NULL,
		steered            TEXT    NOT NULL,
		started_ms         INTEGER NOT NULL,
		first_seq          INTEGER NOT NULL,
		last_seq           INTEGER NOT NULL DEFAULT 0,
		finished_ms        INTEGER NOT NULL DEFAULT 0,
		requests           INTEGER NOT NULL DEFAULT 0,
		input_tokens       INTEGER NOT NULL DEFAULT 0,
		output_tokens      INTEGER NOT NULL DEFAULT 0,
		cache_read_tokens  INTEGER NOT NULL DEFAULT 0,
		cache_write_tokens INTEGER NOT NULL DEFAULT 0,
		cost_usd           REAL    NOT NULL DEFAULT 0,
		priced             INTEGER NOT NULL DEFAULT 0,
		files_changed      INTEGER,
		reason             TEXT    NOT NULL DEFAULT '',
		message            TEXT    NOT NULL DEFAULT '',
		leftover           TEXT    NOT NULL DEFAULT '',
		output_truncated   INTEGER NOT NULL DEFAULT 0,
		output             TEXT    NOT NULL DEFAULT ''
	) STRICT;
	CREATE INDEX turns_by_name ON turns (session, name);
	CREATE INDEX turns_unsettled ON turns (uid) WHERE last_seq = 0 OR leftover != '';
	CREATE INDEX turns_steering ON turns (session) WHERE last_seq = 0 AND steered != '';

	CREATE TABLE pi_session_state (
		session       TEXT    NOT NULL PRIMARY KEY,
		header_id     TEXT    NOT NULL,
		schema        INTEGER NOT NULL,
		path          TEXT    NOT NULL,
		turn          TEXT    NOT NULL,
		origin        TEXT    NOT NULL,
		notice        TEXT    NOT NULL,
		refusal       TEXT    NOT NULL,
		refused_by_pi INTEGER NOT NULL
	) STRICT;

	CREATE TABLE pi_checkpoints (
		session  TEXT    NOT NULL,
		turn     TEXT    NOT NULL,
		size     INTEGER NOT NULL,
		checksum INTEGER NOT NULL,
		leaf     TEXT    NOT NULL,
		UNIQUE (session, turn)
	) STRICT;

	CREATE TABLE builtin_history (
		session  TEXT    NOT NULL,
		position INTEGER NOT NULL,
		seq      INTEGER NOT NULL,
		keeps    INTEGER NOT NULL,
		body     TEXT    NOT NULL,
		UNIQUE (session, position)
	) STRICT;
	CREATE INDEX builtin_summaries ON builtin_history (session, position) WHERE keeps > 0`,

	// Entries of builtin_history can also hold images, and withdraw a prompt.
	`ALTER TABLE turns ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0`,

	// A Session's seq can have a gap, before a session.turns_lost event. Stored Turns are booked, but for subagents,
	// whose usage their parents include.
	`CREATE TABLE losses (session TEXT NOT NULL PRIMARY KEY, body TEXT NOT NULL) STRICT;

	ALTER TABLE turns ADD COLUMN partly_priced INTEGER NOT NULL DEFAULT 0;

	CREATE TABLE unbooked (
		number    INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
		namespace TEXT    NOT NULL,
		time_us   INTEGER NOT NULL,
		spent     TEXT    NOT NULL
	) STRICT;
	INSERT INTO unbooked (namespace, time_us, spent)
	SELECT namespace, finished_ms * 1000, json_object(
		'requests', requests, 'input_tokens', input_tokens, 'output_tokens', output_tokens,
		'cache_read_input_tokens', cache_read_tokens, 'cache_creation_input_tokens', cache_write_tokens,
		'estimated', json(iif(estimated, 'true', 'false')), 'cost_usd', cost_usd, 'priced', json(iif(priced, 'true', 'false')))
	FROM turns WHERE requests > 0 AND NOT (name = session_name AND name GLOB '*-sub-??????????-[1-8]')`,
}

// maxConnections serves the writer and a few readers. A reader holds one only for a short query.
const maxConnections = 8

// deletionBatch is how many events are deleted in one transaction, which takes a few milliseconds.
const deletionBatch = 2000

// ErrClosed is the result of writing to a closed Log.
var ErrClosed = errors.New("the event log is closed")

// Log holds the events of all Sessions on a node. It is safe for concurrent use, but only one Log
// may have a file open.
type Log struct {
	db     *sql.DB
	writer *writer
	hub    *hub
	close  func() error

	checking atomic.Bool
	damage   atomic.Pointer[error]
}

// Open opens the log at path, creating or migrating it. It refuses a file from a newer version.
func Open(ctx context.Context, path string) (*Log, error) {
	db, err := sqlitefile.Open(ctx, path, migrations)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)

	hub := newHub()
	writer, err := startWriter(context.WithoutCancel(ctx), db, hub)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Log{db: db, writer: writer, hub: hub, close: sync.OnceValue(func() error {
		err := writer.stop()
		hub.close()
		return errors.Join(err, db.Close())
	})}, nil
}

// Close finishes the writes in progress, and ends every subscription.
func (l *Log) Close() error { return l.close() }

// Append stores the events in order, all or none. They are on disk before it returns and before
// any subscriber gets them. It takes no context, because a caller that gave up could not know
// whether its events were stored.
func (l *Log) Append(session string, events ...Event) error {
	return l.write(session, events, nil)
}

// Broadcast sends a live event to the Session's current subscribers, without storing it. It never blocks.
func (l *Log) Broadcast(session string, event Event) error {
	records, err := encode(event)
	if err != nil {
		return err
	}
	l.hub.publish(session, records)
	return nil
}

// DeleteSession removes all that the log knows of a Session, ends its subscriptions, and gives the
// disk space back.
func (l *Log) DeleteSession(session string) error {
	if err := l.deleteEvents(session); err != nil {
		return err
	}
	err := l.write(session, nil, func(tx *transaction, _ int64) error {
		delete(tx.heads, session)
		for _, table := range []string{"events", "turns", "pi_session_state", "pi_checkpoints", "builtin_history", "losses"} {
			if _, err := tx.exec("DELETE FROM "+table+" WHERE session = ?", session); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	l.hub.end(session)
	if l.checking.Load() { // To shrink the journal, SQLite would hold up every write until that reader is done.
		return nil
	}
	_, err = l.db.ExecContext(context.Background(), "PRAGMA wal_checkpoint(TRUNCATE)")
	return err
}

// deleteEvents uses many short transactions, so that other Sessions can write in between.
// It deletes from the end, so that a crash leaves no gap in seq.
func (l *Log) deleteEvents(session string) error {
	for {
		var remaining int64
		err := l.write(session, nil, func(tx *transaction, head int64) error {
			remaining = max(head-deletionBatch, 0)
			tx.heads[session] = remaining
			_, err := tx.exec("DELETE FROM events WHERE session = ? AND seq > ?", session, remaining)
			return err
		})
		if err != nil || remaining == 0 {
			return err
		}
	}
}

func (l *Log) write(session string, events []Event, change func(tx *transaction, head int64) error) error {
	records, err := encode(events...)
	if err != nil {
		return err
	}
	return l.submit(&write{session: session, records: records, spendings: spendingsIn(events), change: change})
}

func (l *Log) submit(write *write) error { return l.noteDamage(l.writer.submit(write)) }
