package events

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
)

// Loss is what a Session's log has lost, as when it was restored from an older back-up. Its encoding is a stored format.
type Loss struct {
	// Seq is that of the session.turns_lost event. It is higher than that of any lost event.
	Seq int64 `json:"seq"`
	// Turns names the Turns that are lost, in whole or in part.
	Turns []string `json:"turns"`
	// Spent is all that the Session had spent before that event.
	Spent Totals `json:"spent"`
}

// RecordLoss leaves a gap in the Session's seq, and stores an event with the notice after it. The Loss replaces any earlier one.
// Nothing else may be writing to the Session.
func (l *Log) RecordLoss(ctx context.Context, session string, loss Loss, notice string) error {
	head, err := l.Head(ctx, session)
	if err != nil {
		return err
	}
	event := NewText(TurnsLost, notice)
	event.Follows = &head
	records, err := encode(event)
	if err != nil {
		return err
	}
	body, _ := json.Marshal(loss) // It is plain data.
	return l.submit(&write{session: session, minHead: loss.Seq - 1, records: records, change: func(tx *transaction, _ int64) error {
		_, err := tx.exec("INSERT OR REPLACE INTO losses VALUES (?, ?)", session, string(body))
		return err
	}})
}

// Loss returns the zero Loss for a Session that has had none.
func (l *Log) Loss(ctx context.Context, session string) (loss Loss, err error) {
	var body []byte
	err = l.db.QueryRowContext(ctx, "SELECT body FROM losses WHERE session = ?", session).Scan(&body)
	if errors.Is(err, sql.ErrNoRows) {
		return Loss{}, nil
	}
	if err != nil {
		return Loss{}, l.noteDamage(err)
	}
	return loss, json.Unmarshal(body, &loss)
}

// Knows reports whether the log has any event or conversation of the Session.
func (l *Log) Knows(ctx context.Context, session string) (knows bool, err error) {
	err = l.db.QueryRowContext(ctx, `
		SELECT EXISTS (SELECT 1 FROM events WHERE session = ?1) OR EXISTS (SELECT 1 FROM builtin_history WHERE session = ?1)
			OR EXISTS (SELECT 1 FROM pi_session_state WHERE session = ?1)`, session).Scan(&knows)
	return knows, l.noteDamage(err)
}
