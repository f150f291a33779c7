package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// ErrDamaged matches the result of Check for a file that is damaged.
var ErrDamaged = errors.New("its check has failed")

// IsDamage reports whether an error of this package or of the driver says that a file is damaged. It goes by SQLite's words,
// because the driver's type of error exists only with cgo.
func IsDamage(err error) bool {
	return errors.Is(err, ErrDamaged) ||
		err != nil && (strings.Contains(err.Error(), "disk image is malformed") || strings.Contains(err.Error(), "file is not a database"))
}

// Check reads the whole file. SQLite checks its structure, but keeps no checksum of the values. So the caller passes a query that
// finds a row whose value cannot be right.
func Check(ctx context.Context, db *sql.DB, selectBadRow string) error {
	var structure string
	var hasBadRow bool
	err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&structure)
	if err == nil && structure == "ok" {
		err = db.QueryRowContext(ctx, "SELECT EXISTS ("+selectBadRow+")").Scan(&hasBadRow)
	}
	switch {
	case IsDamage(err):
		return fmt.Errorf("%w (%w)", ErrDamaged, err)
	case err != nil:
		return err
	case structure != "ok":
		return fmt.Errorf("%w (%s)", ErrDamaged, strings.Join(strings.Fields(structure), " "))
	case hasBadRow:
		return fmt.Errorf("%w (a value in it cannot be read)", ErrDamaged)
	}
	return nil
}
