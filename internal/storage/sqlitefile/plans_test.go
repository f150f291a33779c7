package sqlitefile_test

import (
	"context"
	"database/sql/driver"
	"path/filepath"

	"github.com/mattn/go-sqlite3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

var _ = It("compiles a statement once, whatever its arguments and whoever opens the connection", func(ctx context.Context) {
	opened, err := new(sqlite3.SQLiteDriver).Open(sqlitefile.DSN(filepath.Join(GinkgoT().TempDir(), "test.db")))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(opened.Close)
	conn := opened.(*sqlite3.SQLiteConn)
	Expect(conn.ExecContext(ctx, "CREATE TABLE t (name TEXT, n INTEGER, UNIQUE (name, n))", nil)).Error().NotTo(HaveOccurred())

	var compilations int
	conn.RegisterAuthorizer(func(action int, _, _, _ string) int { // SQLite asks it while it compiles.
		if action == sqlite3.SQLITE_SELECT {
			compilations++
		}
		return sqlite3.SQLITE_OK
	})
	for _, name := range []string{"a", "b", "c"} {
		Expect(conn.ExecContext(ctx, "SELECT n FROM t WHERE name = ? ORDER BY n", []driver.NamedValue{{Ordinal: 1, Value: name}})).Error().NotTo(HaveOccurred())
	}
	Expect(compilations).To(Equal(1))
})
