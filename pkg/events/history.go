package events

import (
	"context"
	"database/sql"
	"errors"
)

// HistoryEntry is one entry in a conversation of the builtin engine. Entries are added, and never changed.
type HistoryEntry struct {
	// Position counts a Session's entries from 1. A fork has a note of its origin at 0.
	Position int64
	// KeepsFrom is set on a summary, which replaces all entries before this position.
	KeepsFrom int64
	Body      []byte
}

// AppendHistory is Append with entries, in the same commit.
func (l *Log) AppendHistory(session string, entries []HistoryEntry, events ...Event) error {
	return l.write(session, events, func(tx *transaction, head int64) error {
		for _, entry := range entries {
			_, err := tx.exec("INSERT INTO builtin_history VALUES (?, ?, ?, ?, ?)",
				session, entry.Position, head, entry.KeepsFrom, string(entry.Body))
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// History returns a Session's entries, except those that its last summary replaces.
func (l *Log) History(ctx context.Context, session string) ([]HistoryEntry, error) {
	// The driver starts a goroutine for each row of a query that can be cancelled.
	rows, err := l.db.QueryContext(context.WithoutCancel(ctx), `
		SELECT position, keeps, body FROM builtin_history WHERE session = ?1 AND position >= coalesce(
			(SELECT keeps FROM builtin_history INDEXED BY builtin_summaries
			WHERE session = ?1 AND keeps > 0 ORDER BY position DESC LIMIT 1), 1)
		ORDER BY position`, session)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var entries []HistoryEntry
	for rows.Next() {
		var entry HistoryEntry
		if err := rows.Scan(&entry.Position, &entry.KeepsFrom, &entry.Body); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, rows.Err()
}

// HistoryOrigin reports whether a Session has a history, and returns the note that a fork's history begins with.
func (l *Log) HistoryOrigin(ctx context.Context, session string) (note string, found bool, err error) {
	err = l.db.QueryRowContext(ctx, `
		SELECT iif(position = 0, body, '') FROM builtin_history WHERE session = ? ORDER BY position LIMIT 1`, session).Scan(&note)
	if errors.Is(err, sql.ErrNoRows) {
		return "", false, nil
	}
	return note, err == nil, err
}

// ForkHistory replaces a Session's entries with the entries that the source had at the event with this seq.
func (l *Log) ForkHistory(session, source string, seq int64, note string) error {
	return l.write(session, nil, func(tx *transaction, _ int64) error {
		if _, err := tx.exec("DELETE FROM builtin_history WHERE session = ?", session); err != nil {
			return err
		}
		_, err := tx.exec(`
			INSERT INTO builtin_history SELECT ?1, 0, 0, 0, ?4 UNION ALL
			SELECT ?1, position, 0, keeps, body FROM builtin_history WHERE session = ?2 AND position > 0 AND seq <= ?3`,
			session, source, seq, note)
		return err
	})
}
