package events

import (
	"context"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

// Check reads the whole log, which takes some seconds for each gigabyte. Damage has the result. An error means that the check could
// not be made.
func (l *Log) Check(ctx context.Context) error {
	l.checking.Store(true)
	defer l.checking.Store(false)
	err := sqlitefile.Check(ctx, l.db, `
		SELECT 1 FROM events WHERE NOT json_valid(body) UNION ALL
		SELECT 1 FROM builtin_history WHERE position > 0 AND NOT json_valid(body)`)
	if sqlitefile.IsDamage(l.noteDamage(err)) {
		return nil
	}
	return err
}

// Damage returns the first sign that the file is damaged, from Check or from any other use, or nil if there has been none.
func (l *Log) Damage() error {
	if found := l.damage.Load(); found != nil {
		return *found
	}
	return nil
}

// noteDamage returns the error as it is.
func (l *Log) noteDamage(err error) error {
	if sqlitefile.IsDamage(err) {
		l.damage.CompareAndSwap(nil, &err)
	}
	return err
}
