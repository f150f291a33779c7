package events

import (
	"context"
	"fmt"
	"iter"
	"math"
)

// Read loads events in chunks of at most this size, so that a slow reader holds neither a connection nor much memory.
const (
	chunkEvents = 512
	chunkBytes  = 1 << 20
)

const selectHead = "SELECT coalesce(max(seq), 0) FROM events WHERE session = ?"

// Query selects events of one Session.
type Query struct {
	Session string
	// After leaves out the events up to and including this seq.
	After int64
	// Turn, if set, leaves out the events of Turns with other names.
	Turn string
}

func (q Query) matches(record Record) bool { return q.Turn == "" || q.Turn == record.Turn }

// Head returns the seq of a Session's last event, or 0.
func (l *Log) Head(ctx context.Context, session string) (int64, error) {
	var seq int64
	err := l.db.QueryRowContext(ctx, selectHead, session).Scan(&seq)
	return seq, l.noteDamage(err)
}

// Read yields the stored events that the query selects, in order.
func (l *Log) Read(ctx context.Context, query Query) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := l.read(ctx, query, func(record Record) bool { return yield(record, nil) })
		if err != nil {
			yield(Record{}, l.noteDamage(err))
		}
	}
}

func (l *Log) read(ctx context.Context, query Query, yield func(Record) bool) error {
	after, until, err := l.bounds(ctx, query)
	if err != nil {
		return err
	}
	for after < until {
		chunk, err := l.chunk(ctx, query.Session, after, until)
		if err != nil || len(chunk) == 0 {
			return err
		}
		for _, record := range chunk {
			if query.matches(record) && !yield(record) {
				return nil
			}
		}
		after = chunk[len(chunk)-1].Seq
	}
	return nil
}

// bounds narrows a query for one Turn to the range of seq that the Turn spans.
// An index by Turn would do the same, but would slow down every append.
func (l *Log) bounds(ctx context.Context, query Query) (after, until int64, err error) {
	if query.Turn == "" {
		return query.After, math.MaxInt64, nil
	}
	err = l.db.QueryRowContext(ctx, `
		SELECT coalesce(min(first_seq) - 1, 0), coalesce(max(iif(last_seq = 0, ?, last_seq)), 0)
		FROM turns WHERE session = ? AND name = ?`,
		int64(math.MaxInt64), query.Session, query.Turn).Scan(&after, &until)
	return max(after, query.After), until, err
}

// chunk loads the first events with after < seq <= until. It fails if their seq has a gap that no event explains.
func (l *Log) chunk(ctx context.Context, session string, after, until int64) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// The driver starts a goroutine for each row of a query that can be cancelled.
	rows, err := l.db.QueryContext(context.WithoutCancel(ctx), `
		SELECT seq, type, turn, CAST(body AS BLOB) FROM events WHERE session = ? AND seq > ? AND seq <= ? ORDER BY seq`,
		session, after, until)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	var chunk []Record
	var record Record
	size := 0
	for len(chunk) < chunkEvents && size < chunkBytes && rows.Next() {
		if err := rows.Scan(&record.Seq, (*string)(&record.Type), &record.Turn, &record.JSON); err != nil {
			return nil, err
		}
		if record.Seq != after+1 && record.Type != TurnsLost {
			return nil, fmt.Errorf("the log is damaged: event %d follows event %d", record.Seq, after)
		}
		chunk = append(chunk, record)
		size += len(record.JSON)
		after = record.Seq
	}
	return chunk, rows.Err()
}
