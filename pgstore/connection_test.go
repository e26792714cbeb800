package pgstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

func (srv sharedServer) testSlowReply(t *testing.T) {
	must(srv.pool.Exec(t.Context(), `CREATE ROLE scram SUPERUSER LOGIN PASSWORD 'secret'`))
	const secure = "&user=scram&password=secret&sslmode=require"
	for _, c := range []struct {
		table, parameters string
		roundTrip         time.Duration
	}{
		{"far_plain", "", timeout * 60 / 100},
		{"near_secure", secure, timeout * 12 / 100},
		{"far_secure", secure, timeout * 60 / 100},
	} {
		t.Run(c.table, func(t *testing.T) {
			t.Parallel()
			relay := testserver.NewRelay(t, srv.addr)
			pool := newPool(t, testserver.FarAway(t, relay.Addr, c.roundTrip), c.parameters)
			store := newStore(t, pool, c.table)
			warmUp(t, store)

			relay.Frozen.Lock()
			time.AfterFunc(3*timeout, relay.Frozen.Unlock)
			err := take(store, "slow")
			equal(t, "the slow call fails", err != nil, true)
			expect(t, "the slow call, in the end", inTheEnd(err), decided)
			expect(t, "the next call", take(store, "slow"), decided)

			pool.Reset() // A longer silence would have cost the connection.
			warmUp(t, store)
			equal(t, "used", srv.used(t, c.table, "slow"), 2)
		})
	}
}

func (srv sharedServer) testColdConnection(t *testing.T) {
	addr := testserver.FarAway(t, srv.addr, timeout*55/100)
	config := must(pgxpool.ParseConfig(testserver.PostgresURL(addr)))
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return true } // as after a quiet second
	pool := newPoolFrom(t, config)
	store := newStore(t, pool, "cold")
	expect(t, "the first call", take(store, "k"), decided)

	pool.Reset()
	equal(t, "the application connects", pool.Ping(t.Context()), nil)
	err := take(store, "k")
	expect(t, "while statements are prepared", err, overloaded)
	expect(t, "that call, in the end", inTheEnd(err), decided)
	expect(t, "after a ping", take(store, "k"), decided)
}

func (srv sharedServer) testSlowConnection(t *testing.T) {
	config := must(pgxpool.ParseConfig(testserver.PostgresURL(srv.addr)))
	connectTime := time.Duration(0)
	config.BeforeConnect = func(context.Context, *pgx.ConnConfig) error {
		time.Sleep(connectTime)
		return nil
	}
	pool := newPoolFrom(t, config)
	store := newStore(t, pool, "slow")

	connectTime = 10 * timeout
	pool.Reset()
	expect(t, "a call that waits for the connection", inTheEnd(take(store, "k")), notApplied)
	testserver.Eventually(t, 10*timeout, "the connection is made", func() bool { return pool.Stat().IdleConns() == 1 })
	expect(t, "the next call", take(store, "k"), decided)
	equal(t, "used", srv.used(t, "slow", "k"), 1)
}

func newPoolFrom(t *testing.T, config *pgxpool.Config) *pgxpool.Pool {
	pool := must(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(pool.Close)
	return pool
}

func (srv sharedServer) testBusyPool(t *testing.T) {
	pool := newPool(t, srv.addr, "&pool_max_conns=2")
	store := newStore(t, pool, "busy")
	first := must(pool.Acquire(t.Context()))
	second := must(pool.Acquire(t.Context()))
	defer second.Release()

	expectAll(t, "with none free", atIntervals(50, timeout/10, func(int) error { return take(store, "k") }), overloaded)
	time.AfterFunc(timeout/4, first.Release)
	expect(t, "when one comes free", take(store, "k"), decided)
	equal(t, "used", srv.used(t, "busy", "k"), 1)
}

func (srv sharedServer) testPoolOnASilentServer(t *testing.T) {
	relay := testserver.NewRelay(t, srv.addr)
	pool := newPool(t, relay.Addr, "&pool_max_conns=1")
	store := newStore(t, pool, "silent")
	warmUp(t, store)

	relay.Frozen.Lock()
	first := take(store, "k")
	expect(t, "the first call", first, unknown)
	expect(t, "a call that finds the connection taken", take(store, "k"), notApplied)
	expect(t, "the first call, in the end", inTheEnd(first), notApplied)
	relay.Frozen.Unlock()
	warmUp(t, store)
	equal(t, "used", srv.used(t, "silent", "k"), 0)

	conn := must(pool.Acquire(t.Context()))
	defer conn.Release()
	expect(t, "a busy pool afterwards", take(store, "k"), overloaded)
}

func (srv sharedServer) testTooManyConnections(t *testing.T) {
	must(srv.pool.Exec(t.Context(), `CREATE ROLE crowd LOGIN; GRANT CREATE ON SCHEMA public TO crowd`))
	pool := newPool(t, srv.addr, "&user=crowd")
	store := newStore(t, pool, "crowded")

	must(srv.pool.Exec(t.Context(), `ALTER ROLE crowd CONNECTION LIMIT 0`))
	pool.Reset()
	expect(t, "over the limit", take(store, "k"), overloaded)

	must(srv.pool.Exec(t.Context(), `ALTER ROLE crowd NOLOGIN`))
	expect(t, "with no right to connect", take(store, "k"), notApplied)
}
