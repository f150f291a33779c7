package events

import (
	"context"
	"database/sql"
	"errors"
)

// Conversation is what the log knows of the file in which Pi keeps a Session's conversation.
type Conversation struct {
	HeaderID string
	Schema   int
	Path     string
	// Checkpoint is how far the file was last found intact.
	Checkpoint

	// Origin says what a forked conversation began with.
	Origin string
	// Notice is set if the last Turn had to recover the lease.
	Notice string
	// Refusal is set while the file cannot be resumed.
	Refusal string
	// RefusedByPi says that only another launch can clear the refusal.
	RefusedByPi bool
}

// Checkpoint identifies a prefix of the file.
type Checkpoint struct {
	// Turn is the UID of the Turn that ended there, if one did.
	Turn     string
	Size     int64
	Checksum uint32
	// Leaf is the id of the last entry, which the next must name as its parent.
	Leaf string
}

// SaveConversation stores the state, and adds its checkpoint to the earlier ones.
func (l *Log) SaveConversation(session string, c Conversation) error {
	return l.write(session, nil, func(tx *transaction, _ int64) error {
		if _, err := tx.exec("INSERT OR REPLACE INTO pi_session_state VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
			session, c.HeaderID, c.Schema, c.Path, c.Turn, c.Origin, c.Notice, c.Refusal, c.RefusedByPi); err != nil {
			return err
		}
		_, err := tx.exec(`
			INSERT INTO pi_checkpoints VALUES (?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET size = excluded.size, checksum = excluded.checksum, leaf = excluded.leaf`,
			session, c.Turn, c.Size, c.Checksum, c.Leaf)
		return err
	})
}

// ClearRefusal removes this refusal, and leaves any other that has been stored meanwhile.
func (l *Log) ClearRefusal(session, refusal string) error {
	return l.write(session, nil, func(tx *transaction, _ int64) error {
		_, err := tx.exec("UPDATE pi_session_state SET refusal = '' WHERE session = ? AND refusal = ?", session, refusal)
		return err
	})
}

// Conversation returns the state of a Session's conversation, or nil if none was saved.
func (l *Log) Conversation(ctx context.Context, session string) (*Conversation, error) {
	var c Conversation
	err := l.db.QueryRowContext(ctx, `
		SELECT header_id, schema, path, turn, size, checksum, leaf, origin, notice, refusal, refused_by_pi
		FROM pi_session_state JOIN pi_checkpoints USING (session, turn) WHERE session = ?`, session,
	).Scan(&c.HeaderID, &c.Schema, &c.Path, &c.Turn, &c.Size, &c.Checksum, &c.Leaf, &c.Origin, &c.Notice, &c.Refusal, &c.RefusedByPi)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return &c, nil
}

// Checkpoints returns the checkpoints of a Session's conversation, oldest first.
func (l *Log) Checkpoints(ctx context.Context, session string) ([]Checkpoint, error) {
	rows, err := l.db.QueryContext(ctx, `
		SELECT turn, size, checksum, leaf FROM pi_checkpoints WHERE session = ? ORDER BY size, rowid`, session)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []Checkpoint
	for rows.Next() {
		var c Checkpoint
		if err := rows.Scan(&c.Turn, &c.Size, &c.Checksum, &c.Leaf); err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	return all, rows.Err()
}
