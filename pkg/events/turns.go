package events

import (
	"context"
	"errors"
	"time"
)

// ErrClaimed means that the Turn has been started before.
var ErrClaimed = errors.New("the Turn has already run")

// TurnRecord is what the log knows of a Turn that has started. Its status is a projection of this.
type TurnRecord struct {
	UID     string
	Session string
	Engine  string
	Model   string
	// The names of the resources.
	Namespace, SessionName, Name string

	// Steered names the Turn into which this one was delivered as a message, and whose outcome it shares.
	Steered string
	// PendingApproval is the call that waits for the user's decision. It is not stored.
	PendingApproval *Event
	// RateLimit says why the Turn's next model request waits, while it does. It is not stored.
	RateLimit string

	StartedAt time.Time
	FirstSeq  int64
	Totals    Totals

	// The rest is set once the Turn has finished.
	FinishedAt      time.Time
	LastSeq         int64
	Reason          string
	Message         string
	Output          string
	OutputTruncated bool
	// FilesChanged is nil where they could not be counted.
	FilesChanged *int64
	// Leftover describes the processes that are still running after the Turn has finished. It is empty once they are gone.
	Leftover string
}

// Finished reports whether the Turn has an outcome.
func (t TurnRecord) Finished() bool { return t.Reason != "" }

// Totals sums model requests.
type Totals struct {
	Requests int64 `json:"requests"`
	Usage
	// CostUSD is that of the requests to models with prices, and Priced says whether there was one.
	CostUSD float64 `json:"cost_usd,omitempty"`
	Priced  bool    `json:"priced,omitempty"`
	// PartlyPriced says that there were also tokens without a price.
	PartlyPriced bool `json:"partly_priced,omitempty"`
}

// Plus returns the sum.
func (t Totals) Plus(more Totals) Totals {
	return Totals{
		Requests: t.Requests + more.Requests, Usage: t.Usage.Plus(more.Usage),
		CostUSD: t.CostUSD + more.CostUSD, Priced: t.Priced || more.Priced,
		PartlyPriced: (t.Priced || more.Priced) && (t.hasUnpricedTokens() || more.hasUnpricedTokens()),
	}
}

func (t Totals) hasUnpricedTokens() bool {
	return t.PartlyPriced || !t.Priced && t.TotalInput()+t.OutputTokens > 0
}

// Spent returns what the event adds to the totals.
func (e *Event) Spent() Totals {
	if e.Subagent != nil {
		return e.Subagent.Usage
	}
	var spent Totals
	if e.ModelUsage != nil {
		spent.Requests = 1
		spent.Usage = *e.ModelUsage
	}
	if e.CostUSD != nil {
		spent.CostUSD = *e.CostUSD
		spent.Priced = true
	}
	return spent
}

// Claim records that the Turn starts, together with its first events, and sets its FirstSeq.
// It succeeds once for each UID, which is why no Turn runs twice.
func (l *Log) Claim(turn *TurnRecord, opening ...Event) error {
	return l.write(turn.Session, opening, func(tx *transaction, head int64) error {
		turn.FirstSeq = head + 1
		result, err := tx.exec(`
			INSERT INTO turns (uid, session, namespace, session_name, name, engine, model, steered, started_ms, first_seq)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (uid) DO NOTHING`,
			turn.UID, turn.Session, turn.Namespace, turn.SessionName, turn.Name, turn.Engine, turn.Model, turn.Steered,
			turn.StartedAt.UnixMilli(), turn.FirstSeq)
		if err != nil {
			return err
		}
		if inserted, _ := result.RowsAffected(); inserted == 0 {
			return ErrClaimed
		}
		return nil
	})
}

// Finish records the outcome of the Turn and of those that have steered it, together with its last
// events, and sets its LastSeq.
func (l *Log) Finish(turn *TurnRecord, closing ...Event) error {
	return l.write(turn.Session, closing, func(tx *transaction, head int64) error {
		turn.LastSeq = head + int64(len(closing))
		totals := turn.Totals
		_, err := tx.exec(`
			UPDATE turns SET
				last_seq = ?, finished_ms = ?, reason = ?, message = ?, output = ?, output_truncated = ?, leftover = ?,
				requests = ?, input_tokens = ?, output_tokens = ?, cache_read_tokens = ?, cache_write_tokens = ?,
				estimated = ?, cost_usd = ?, priced = ?, partly_priced = ?, files_changed = ?
			WHERE uid = ?`,
			turn.LastSeq, turn.FinishedAt.UnixMilli(), turn.Reason, turn.Message, turn.Output, turn.OutputTruncated, turn.Leftover,
			totals.Requests, totals.InputTokens, totals.OutputTokens, totals.CacheReadTokens, totals.CacheWriteTokens,
			totals.Estimated, totals.CostUSD, totals.Priced, totals.PartlyPriced, turn.FilesChanged, turn.UID)
		if err != nil {
			return err
		}
		_, err = tx.exec(`
			UPDATE turns INDEXED BY turns_steering
			SET last_seq = ?, finished_ms = ?, reason = ?, message = ?, output = ?, output_truncated = ?
			WHERE session = ? AND last_seq = 0 AND steered != ''`,
			turn.LastSeq, turn.FinishedAt.UnixMilli(), turn.Reason, turn.Message, turn.Output, turn.OutputTruncated, turn.Session)
		return err
	})
}

// SetLeftover records what is left of a finished Turn's processes.
func (l *Log) SetLeftover(turn *TurnRecord, leftover string) error {
	return l.write(turn.Session, nil, func(tx *transaction, _ int64) error {
		_, err := tx.exec("UPDATE turns SET leftover = ? WHERE uid = ?", leftover, turn.UID)
		return err
	})
}

// SetFilesChanged records a count that was not ready when the Turn finished.
func (l *Log) SetFilesChanged(turn *TurnRecord, files int64) error {
	return l.write(turn.Session, nil, func(tx *transaction, _ int64) error {
		_, err := tx.exec("UPDATE turns SET files_changed = ? WHERE uid = ?", files, turn.UID)
		return err
	})
}

// Turn returns the Turn with that UID, or nil if it has not been claimed.
func (l *Log) Turn(ctx context.Context, uid string) (*TurnRecord, error) {
	return first(l.turns(ctx, "uid = ?", uid))
}

// TurnNamed returns the Session's latest Turn of that name, or nil if none has been claimed.
func (l *Log) TurnNamed(ctx context.Context, session, name string) (*TurnRecord, error) {
	return first(l.turns(ctx, "session = ? AND name = ? ORDER BY first_seq DESC LIMIT 1", session, name))
}

// LastTurn returns the last Turn that has run in the Session, or nil if none has.
func (l *Log) LastTurn(ctx context.Context, session string) (*TurnRecord, error) {
	return first(l.turns(ctx, "session = ? AND steered = '' ORDER BY first_seq DESC LIMIT 1", session))
}

// ChildTurn returns a subagent's Turn, which has the same name as its Session, or nil if none has been claimed.
// It scans the whole table.
func (l *Log) ChildTurn(ctx context.Context, namespace, name string) (*TurnRecord, error) {
	return first(l.turns(ctx, "namespace = ?1 AND session_name = ?2 AND name = ?2 LIMIT 1", namespace, name))
}

func first(turns []TurnRecord, err error) (*TurnRecord, error) {
	if err != nil || len(turns) == 0 {
		return nil, err
	}
	return &turns[0], nil
}

// TurnsToRecover returns the Turns that were claimed, and have no outcome or still have processes.
func (l *Log) TurnsToRecover(ctx context.Context) ([]TurnRecord, error) {
	return l.turns(ctx, "(last_seq = 0 OR leftover != '') AND steered = ''")
}

// HasTurns reports whether any Turn of the Session was claimed.
func (l *Log) HasTurns(ctx context.Context, session string) (bool, error) {
	var has bool
	err := l.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM turns WHERE session = ?)", session).Scan(&has)
	return has, l.noteDamage(err)
}

// SessionTotals sums the finished Turns of a Session, lost ones too, except the Turn whose totals the caller already has.
func (l *Log) SessionTotals(ctx context.Context, session, exceptUID string) (Totals, error) {
	loss, err := l.Loss(ctx, session)
	if err != nil {
		return Totals{}, err
	}
	var sum Totals
	err = l.db.QueryRowContext(ctx, `
		SELECT coalesce(sum(requests), 0), coalesce(sum(input_tokens), 0), coalesce(sum(output_tokens), 0),
			coalesce(sum(cache_read_tokens), 0), coalesce(sum(cache_write_tokens), 0), coalesce(max(estimated), 0),
			total(cost_usd), coalesce(max(priced), 0),
			coalesce(max(partly_priced) OR max(priced) AND max(NOT priced AND input_tokens + output_tokens > 0), 0)
		FROM turns WHERE session = ? AND uid != ? AND first_seq > ?`, session, exceptUID, loss.Seq,
	).Scan(&sum.Requests, &sum.InputTokens, &sum.OutputTokens, &sum.CacheReadTokens, &sum.CacheWriteTokens, &sum.Estimated,
		&sum.CostUSD, &sum.Priced, &sum.PartlyPriced)
	return sum.Plus(loss.Spent), l.noteDamage(err)
}

func (l *Log) turns(ctx context.Context, condition string, args ...any) ([]TurnRecord, error) {
	rows, err := l.db.QueryContext(ctx, `
		SELECT uid, session, namespace, session_name, name, engine, model, steered, leftover,
			started_ms, first_seq, last_seq, finished_ms, reason, message,
			output, output_truncated, requests, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
			estimated, cost_usd, priced, partly_priced, files_changed
		FROM turns WHERE `+condition, args...)
	if err != nil {
		return nil, l.noteDamage(err)
	}
	defer rows.Close()

	var turns []TurnRecord
	for rows.Next() {
		var t TurnRecord
		var started, finished int64
		if err := rows.Scan(&t.UID, &t.Session, &t.Namespace, &t.SessionName, &t.Name, &t.Engine, &t.Model, &t.Steered, &t.Leftover,
			&started, &t.FirstSeq, &t.LastSeq, &finished,
			&t.Reason, &t.Message, &t.Output, &t.OutputTruncated, &t.Totals.Requests, &t.Totals.InputTokens,
			&t.Totals.OutputTokens, &t.Totals.CacheReadTokens, &t.Totals.CacheWriteTokens,
			&t.Totals.Estimated, &t.Totals.CostUSD, &t.Totals.Priced, &t.Totals.PartlyPriced, &t.FilesChanged); err != nil {
			return nil, err
		}
		t.StartedAt = time.UnixMilli(started)
		if t.Finished() {
			t.FinishedAt = time.UnixMilli(finished)
		}
		turns = append(turns, t)
	}
	return turns, l.noteDamage(rows.Err())
}
