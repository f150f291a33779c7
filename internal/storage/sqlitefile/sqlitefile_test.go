package sqlitefile_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

var _ = Describe("Open", func() {
	const create, insert, broken = "CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1)", "NOT SQL"
	var path string
	BeforeEach(func() { path = filepath.Join(GinkgoT().TempDir(), "odd ?#% name.db") })

	// query opens the file, and returns the one number that the statement selects.
	query := func(ctx context.Context, statement string, migrations ...string) (int, error) {
		db, err := sqlitefile.Open(ctx, path, migrations)
		if err != nil {
			return 0, err
		}
		defer db.Close()
		var n int
		err = db.QueryRowContext(ctx, statement).Scan(&n)
		return n, err
	}
	const countRows = "SELECT count(*) FROM t"

	It("runs each migration once", func(ctx context.Context) {
		Expect(query(ctx, countRows, create)).To(Equal(0))
		Expect(query(ctx, countRows, create, insert)).To(Equal(1))
		Expect(query(ctx, countRows, create, insert)).To(Equal(1))
	})

	It("runs none of the migrations if one fails", func(ctx context.Context) {
		Expect(query(ctx, countRows, create)).To(Equal(0))
		Expect(query(ctx, countRows, create, insert, broken)).Error().To(MatchError(ContainSubstring("migrate to format 3")))
		Expect(query(ctx, countRows, create)).To(Equal(0))
	})

	It("refuses a newer format", func(ctx context.Context) {
		Expect(query(ctx, countRows, create, insert)).To(Equal(1))
		Expect(query(ctx, countRows, create)).Error().To(MatchError(sqlitefile.ErrNewerFormat))
	})

	It("makes a private file that shrinks on deletion", func(ctx context.Context) {
		Expect(query(ctx, "PRAGMA auto_vacuum", create)).To(Equal(1))
		Expect(os.Stat(path)).To(HaveField("Mode()", os.FileMode(0o600)))
	})
})
