package events

import (
	"context"
	"encoding/json"
	"time"
)

// maxSpendings bounds what Unbooked returns at once.
const maxSpendings = 10_000

// Spending is a model request that is yet to be added to its namespace's ledger. It outlasts the deletion of its Session.
type Spending struct {
	// Number grows with each request. It begins from the clock, so it still does after the log has been restored or replaced.
	Number int64
	Time   time.Time
	Spent  Totals
}

// spendingsIn returns a Spending, with no number yet, for each model request among the events.
func spendingsIn(events []Event) (spendings []Spending) {
	for i := range events {
		if event := &events[i]; event.ModelUsage != nil {
			spendings = append(spendings, Spending{Time: event.ProcessedAt, Spent: event.Spent()})
		}
	}
	return spendings
}

func (tx *transaction) insertSpendings(session string, spendings []Spending) error {
	for _, spending := range spendings {
		spent, _ := json.Marshal(spending.Spent) // It is plain data.
		_, err := tx.exec(`
			INSERT INTO unbooked
			SELECT max(?1, coalesce((SELECT seq + 1 FROM sqlite_sequence WHERE name = 'unbooked'), 0)), namespace, ?1, ?2
			FROM turns WHERE session = ?3 LIMIT 1`, spending.Time.UnixMicro(), string(spent), session)
		if err != nil {
			return err
		}
	}
	return nil
}

// Unbooked returns the oldest Spendings, by namespace and in order.
func (l *Log) Unbooked(ctx context.Context) (map[string][]Spending, error) {
	rows, err := l.db.QueryContext(context.WithoutCancel(ctx),
		"SELECT number, namespace, time_us, spent FROM unbooked ORDER BY number LIMIT ?", maxSpendings)
	if err != nil {
		return nil, l.noteDamage(err)
	}
	defer rows.Close()
	all := map[string][]Spending{}
	for rows.Next() {
		var next Spending
		var namespace string
		var micros int64
		var spent []byte
		if err := rows.Scan(&next.Number, &namespace, &micros, &spent); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(spent, &next.Spent); err != nil {
			return nil, err
		}
		next.Time = time.UnixMicro(micros)
		all[namespace] = append(all[namespace], next)
	}
	return all, l.noteDamage(rows.Err())
}

// SetBooked drops a namespace's Spendings up to the one with this number.
func (l *Log) SetBooked(namespace string, number int64) error {
	return l.write("", nil, func(tx *transaction, _ int64) error {
		_, err := tx.exec("DELETE FROM unbooked WHERE number <= ? AND namespace = ?", number, namespace)
		return err
	})
}
