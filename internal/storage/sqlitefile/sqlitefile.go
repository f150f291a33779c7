// Package sqlitefile opens piloop's SQLite files, and keeps them at the format that it knows.
package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	_ "github.com/mattn/go-sqlite3" // The driver "sqlite3".
)

// ErrNewerFormat means that a later version of piloop wrote the file.
var ErrNewerFormat = errors.New("written by a newer piloop")

// DSN names the file for the driver, such that a commit is on disk when it returns.
func DSN(path string) string {
	escaped := url.URL{Path: filepath.ToSlash(path)}
	return "file:" + escaped.EscapedPath() +
		"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=30000&_txlock=immediate&_stmt_cache_size=32"
}

// Open creates the file if need be, and runs the migrations that it lacks in one transaction.
// The number of migrations is the file's format, so a released one never changes.
func Open(ctx context.Context, path string, migrations []string) (*sql.DB, error) {
	if err := createPrivately(path); err != nil {
		return nil, err
	}
	db, err := sql.Open("sqlite3", DSN(path))
	if err != nil {
		return nil, err
	}
	err = migrate(ctx, db, migrations)
	if err == nil {
		err = shrinkOnDelete(ctx, db)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	return db, nil
}

// createPrivately sets the mode, which SQLite then copies to the file's journal. It must not open
// a file that exists: closing it would drop the locks that SQLite holds in this process.
func createPrivately(path string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

// shrinkOnDelete makes the file shrink when a commit frees pages. The setting is stored in the file.
func shrinkOnDelete(ctx context.Context, db *sql.DB) error {
	var shrinks bool
	err := db.QueryRowContext(ctx, "PRAGMA auto_vacuum").Scan(&shrinks)
	if err == nil && !shrinks {
		_, err = db.ExecContext(ctx, "PRAGMA auto_vacuum = FULL; VACUUM")
	}
	return err
}

func migrate(ctx context.Context, db *sql.DB, migrations []string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	var format int
	if err := tx.QueryRowContext(ctx, "PRAGMA user_version").Scan(&format); err != nil {
		return err
	}
	if format > len(migrations) {
		return fmt.Errorf("%w (format %d, and this one reads up to %d); upgrade piloop, or use another --data-dir",
			ErrNewerFormat, format, len(migrations))
	}
	for ; format < len(migrations); format++ {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s;\nPRAGMA user_version = %d", migrations[format], format+1)); err != nil {
			return fmt.Errorf("migrate to format %d: %w", format+1, err)
		}
	}
	return tx.Commit()
}
