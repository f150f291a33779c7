package sqlitefile

/*
// From sqlite3.h, which go-sqlite3 does not export.
#define SQLITE_DBCONFIG_ENABLE_QPSG 1007
int sqlite3_auto_extension(void (*)(void));
int sqlite3_db_config(void *, int, ...);

static int keep_plans(void *db, char **error, const void *api) {
	return sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_QPSG, 1, (int *)0);
}

static void keep_plans_from_now_on(void) { sqlite3_auto_extension((void (*)(void))keep_plans); }
*/
import "C"

// SQLite would compile many a statement anew for each use, in case its arguments allow a better plan.
// That takes longer than to run it. No pragma turns it off, and kine opens its own connections.
func init() { C.keep_plans_from_now_on() }
