package pgstore_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/storetest"
)

// A sharedServer is one PostgreSQL server for many tests, since starting one is slow.
// Its methods are the subtests of TestOnOneServer.
type sharedServer struct {
	addr string
	pool *pgxpool.Pool
}

func TestOnOneServer(t *testing.T) {
	// A strict default level would fail under contention if the store inherited it.
	addr := testserver.Postgres(t, "fsync=off", "default_transaction_isolation=serializable").Addr
	srv := sharedServer{addr: addr, pool: newPool(t, addr, "&pool_max_conns=8")}

	// The last two prepare no statements, for poolers such as an old PgBouncer.
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run("conformance with "+mode, func(t *testing.T) {
			pool := newPool(t, addr, "&pool_max_conns=8&default_query_exec_mode="+mode)
			namespaces := 0
			storetest.Run(t, func(t *testing.T, now func() time.Time) ratelimit.Store {
				namespaces++
				return must(pgstore.New(t.Context(), pool, fmt.Sprint(mode, namespaces), patient, pgstore.WithClock(now)))
			})
		})
	}

	t.Run("replicas start together", srv.testReplicasStartTogether)
	t.Run("a table from a migration needs no right to create", srv.testMigratedTable)
	t.Run("mistakes are errors", srv.testMistakes)
	t.Run("two different defaults can't share a table", srv.testTwoDefaults)
	t.Run("expired rows are deleted", srv.testSweep)
	t.Run("format versions 1 and 2 are read", srv.testFormats)
	t.Run("what is written", srv.testWrites)
	t.Run("unreadable state is reported and limited", srv.testUnreadableState)
	t.Run("a hot key leaves the pool to the application", srv.testHotKey)
	t.Run("stores that race for new and old rows", srv.testRacingStores)
	t.Run("waiting for another process's lock is no outage", srv.testWaitingForALock)
	t.Run("a lost reply never charges twice", srv.testLostReply)

	// These spend their time waiting, so they all run at once, however few cores there are.
	var wg sync.WaitGroup
	for name, test := range map[string]func(*testing.T){
		"a held row costs only its own calls":                       srv.testHeldRow,
		"a held row far away costs only its own calls":              srv.testHeldRowFarAway,
		"a locked table is overload":                                srv.testLockedTable,
		"ten replicas on one row":                                   srv.testContendedRow,
		"a long key costs only its own caller":                      srv.testLongKey,
		"a far server is used again after a slow reply":             srv.testSlowReply,
		"a far server's idle or unprepared connection is no outage": srv.testColdConnection,
		"a slow connection is kept":                                 srv.testSlowConnection,
		"a pool that the application holds is overload":             srv.testBusyPool,
		"a pool that a silent server holds is an outage":            srv.testPoolOnASilentServer,
		"too many connections are overload":                         srv.testTooManyConnections,
		"the server's errors say what became of a call":             srv.testServerErrors,
		"a broken connection says what became of a call":            srv.testBrokenConnection,
	} {
		wg.Go(func() { t.Run(name, test) })
	}
	wg.Wait()
}

func TestAMonthlyQuotaSurvivesACrash(t *testing.T) {
	server := testserver.Postgres(t)
	const policies = "default = 100/month fail-closed"
	clock := pgstore.WithClock(storefixture.Clock) // so that the month can't turn
	l := newLimiter(t, newPool(t, server.Addr, ""), policies, clock)
	for range 60 {
		must(l.Allow(t.Context(), ratelimit.Check{}))
	}
	server.Kill()
	server.Start()
	equal(t, "it recovered from a crash", strings.Contains(server.Output(), "not properly shut down"), true)
	equal(t, "remaining", must(l.Peek(t.Context(), ratelimit.Check{})).Remaining, 40) // on a pool of dead connections
}

func (srv sharedServer) testTwoDefaults(t *testing.T) {
	site := newLimiter(t, srv.pool, "default = 100/minute", pgstore.WithTable("defaults"))
	store := must(pgstore.New(t.Context(), srv.pool, "app", pgstore.WithTable("defaults")))
	_, err := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(5)}, ratelimit.WithStore(store))
	equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "a name of its own"), true)
	runtime.KeepAlive(site)
}
