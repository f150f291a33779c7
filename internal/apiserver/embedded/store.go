package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/k3s-io/kine/pkg/drivers"
	"github.com/k3s-io/kine/pkg/drivers/generic"
	"github.com/k3s-io/kine/pkg/drivers/sqlite"
	kine "github.com/k3s-io/kine/pkg/server"
	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/feature"

	"github.com/piloop/piloop/internal/storage/sqlitefile"
)

// stateMigrations count the formats of state.db, whose table kine makes. Add one, if only a
// comment, with each release that adds a field to a kind: an older piloop would install its own
// CRDs, and drop that field from every object that it wrote.
var stateMigrations = []string{
	"-- The kinds of v1alpha1.\n",
	"-- The facts of models, a Session's thinking, policies of MCP tools, and estimated usage.\n",
	"-- A Session's lastSeq and diskUsage.\n",
}

// etcdVersion is what kine claims to be. The API server picks its watch features by it.
const etcdVersion = "3.6.11"

// lastCompactionTimeout bounds the removal of old versions of objects as the server stops.
const lastCompactionTimeout = time.Second

// store speaks etcd's protocol on top of SQLite. It listens in memory only, because that protocol
// has no authentication and the agent's tools run as the same user.
type store struct {
	listener *bufconn.Listener
	// db reads the same file directly, for the queries that the protocol cannot express.
	db   *sql.DB
	stop func()
}

func startStore(ctx context.Context, path string) (*store, error) {
	// kine's streamed lists race on the revision that they report, and snapshots keep old versions in memory.
	if err := feature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{
		string(features.EtcdRangeStream): false, string(features.ListFromCacheSnapshot): false,
	}); err != nil {
		return nil, err
	}
	db, err := openChecked(ctx, path)
	if sqlitefile.IsDamage(err) {
		return nil, fmt.Errorf("%s is damaged. Restore it from a back-up, or move it away to start with no resources; "+
			"the work directories stay. SQLite says: %w", path, err)
	}
	if err != nil {
		return nil, err
	}
	logrus.SetLevel(logrus.FatalLevel) // kine's errors reach the API server, which reports those that matter.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	backend, err := startKine(ctx, &background, path)
	if err != nil {
		cancel()
		return nil, errors.Join(err, db.Close())
	}

	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second}))
	kine.New(exactRevision{backend, db}, "http", 5*time.Second, etcdVersion).Register(server)
	listener := bufconn.Listen(64 << 10)
	background.Go(func() { _ = server.Serve(listener) }) // It returns when stopped.
	stop := func() {
		server.Stop()
		// The API server compacts only after minutes, so the file of a server that never runs for that long would keep growing.
		giveUp := time.AfterFunc(lastCompactionTimeout, cancel)
		defer giveUp.Stop()
		revision, _ := backend.CurrentRevision(ctx)
		_, _ = backend.Compact(ctx, revision) // What is left is for the next server.
		cancel()
		background.Wait()
		_ = db.Close() // It has only been read from.
	}
	return &store{listener: listener, db: db, stop: stop}, nil
}

// openChecked reads the whole file. One object that cannot be decoded would keep every reconciler from starting, in silence.
func openChecked(ctx context.Context, path string) (*sql.DB, error) {
	db, err := sqlitefile.Open(ctx, path, stateMigrations)
	if err != nil {
		return nil, err
	}
	var hasTable bool
	err = db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'kine')").Scan(&hasTable)
	if err == nil && hasTable {
		err = sqlitefile.Check(ctx, db, selectBadObject)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// selectBadObject finds a version of an object that is not JSON.
const selectBadObject = `
	SELECT 1 FROM kine WHERE name LIKE '/registry/%' AND (
		length(value) > 0 AND NOT json_valid(CAST(value AS TEXT)) OR length(old_value) > 0 AND NOT json_valid(CAST(old_value AS TEXT)))`

func startKine(ctx context.Context, background *sync.WaitGroup, path string) (kine.Backend, error) {
	// Embedded like this, kine has no defaults. The API server drives compaction.
	_, backend, err := sqlite.New(ctx, background, &drivers.Config{
		DataSourceName: sqlitefile.DSN(path) + "&_kine_disable_startup_vacuum=true",
		// More connections only contend for SQLite's one write lock.
		ConnectionPoolConfig: generic.ConnectionPoolConfig{MaxIdle: 2, MaxOpen: 2},
		CompactTimeout:       5 * time.Second,
		CompactMinRetain:     1000,
		CompactBatchSize:     1000,
		PollBatchSize:        500,
		PollInterval:         time.Second,
	})
	if err != nil {
		return nil, err
	}
	return backend, backend.Start(ctx)
}

// exactRevision reads the current revision from the database. kine keeps it in a counter, which can stay behind
// after two concurrent writes. A new watch would then get no initial state until the next write.
type exactRevision struct {
	kine.Backend
	db *sql.DB
}

func (e exactRevision) CurrentRevision(ctx context.Context) (int64, error) {
	var revision int64
	if err := e.db.QueryRowContext(context.WithoutCancel(ctx), "SELECT max(id) FROM kine").Scan(&revision); err != nil {
		return e.Backend.CurrentRevision(ctx) // After one error, kine would never ask again.
	}
	return revision, nil
}

func (s *store) transport() storagebackend.TransportConfig {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return s.listener.DialContext(ctx) }
	return storagebackend.TransportConfig{
		ServerList:   []string{"http://127.0.0.1:0"}, // Never dialled.
		EgressLookup: func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return dial, nil },
	}
}
