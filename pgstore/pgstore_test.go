package pgstore_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/storetest"
)

// patient keeps a slow test machine from being taken for an outage.
var patient = pgstore.WithTimeout(10 * time.Second)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func newPool(t *testing.T, addr, parameters string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), testserver.PostgresURL(addr)+parameters))
	t.Cleanup(pool.Close)
	return pool
}

func newLimiter(t *testing.T, pool *pgxpool.Pool, policies string, opts ...pgstore.Option) *ratelimit.PolicyLimiter {
	store := must(pgstore.New(t.Context(), pool, "app", append(opts, patient)...))
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(policies)), ratelimit.WithStore(store)))
}

func count(t *testing.T, pool *pgxpool.Pool, from string) (n int) {
	equal(t, "error", pool.QueryRow(t.Context(), "SELECT count(*) FROM "+from).Scan(&n), nil)
	return n
}

func TestOnOneServer(t *testing.T) {
	// A strict default level would fail under contention if the store inherited it.
	addr := testserver.Postgres(t, "fsync=off", "default_transaction_isolation=serializable").Addr
	pool, ctx := newPool(t, addr, "&pool_max_conns=8"), t.Context()

	// The last two prepare no statements, for poolers such as an old PgBouncer.
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		t.Run("conformance with "+mode, func(t *testing.T) {
			pool, namespaces := newPool(t, addr, "&pool_max_conns=8&default_query_exec_mode="+mode), 0
			storetest.Run(t, func(t *testing.T, now func() time.Time) ratelimit.Store {
				namespaces++
				return must(pgstore.New(t.Context(), pool, fmt.Sprint(mode, namespaces), patient, pgstore.WithClock(now)))
			})
		})
	}

	t.Run("replicas start together", func(t *testing.T) {
		must(pool.Exec(ctx, `CREATE SCHEMA "Limits"`))
		var wg sync.WaitGroup
		for range 16 {
			wg.Go(func() {
				_, err := pgstore.New(ctx, pool, "app", pgstore.WithTable(`Limits.a"; b`))
				equal(t, "error", err, nil)
			})
		}
		wg.Wait()
		equal(t, "indexes", count(t, pool, `pg_indexes WHERE schemaname = 'Limits'`), 2)
	})

	t.Run("a table from a migration needs no right to create", func(t *testing.T) {
		must(pool.Exec(ctx, strings.ReplaceAll(string(must(os.ReadFile("schema.sql"))), "ratelimit_state", "migrated")+
			`CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON migrated TO app; REVOKE CREATE ON SCHEMA public FROM public`))
		limited := newPool(t, addr, "&user=app")
		l := newLimiter(t, limited, "default = 1/hour fail-closed", pgstore.WithTable("migrated"))
		equal(t, "allowed", must(l.Allow(ctx, ratelimit.Check{Key: "s3cret"})).Allowed, true)
		equal(t, "rows", count(t, pool, `migrated WHERE namespace = 'app' AND policy = 'default' AND id = '\x`+storefixture.Digest("app\x00default\x00s3cret")+`'`), 1)
		_, err := pgstore.New(ctx, limited, "app", pgstore.WithTable("missing"))
		equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "run schema.sql"), true)
	})

	t.Run("mistakes are errors", func(t *testing.T) {
		must(pool.Exec(ctx, `CREATE TABLE other (id bytea, namespace text, policy text, state bytea, expires_at timestamptz)`))
		for want, opt := range map[string]pgstore.Option{
			"must match schema.sql": pgstore.WithTable("other"), "schema.name": pgstore.WithTable(""), "at least": pgstore.WithTimeout(100), "is nil": nil,
		} {
			_, err := pgstore.New(ctx, pool, "app", opt)
			equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), want), true)
		}
		_, noNamespace := pgstore.New(ctx, pool, "")
		_, noPool := pgstore.New(ctx, nil, "app")
		equal(t, "both fail", noNamespace != nil && noPool != nil, true)
	})

	t.Run("expired rows are deleted", func(t *testing.T) {
		store := must(pgstore.New(ctx, pool, "app", patient, pgstore.WithTable("swept")))
		l := must(ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(5)}, ratelimit.WithStore(store)))
		const addExpired = `INSERT INTO swept SELECT int4send(n), 'app', 'old', '', now() - interval '1s' FROM generate_series(1, 2500) n`
		must(l.Allow(ctx, ratelimit.Check{}))
		must(pool.Exec(ctx, addExpired))
		equal(t, "removed", must(store.Sweep(ctx)), 2500)
		must(pool.Exec(ctx, addExpired))
		store.MakeSweepDue()
		must(l.Allow(ctx, ratelimit.Check{}))
		testserver.Eventually(t, 10*time.Second, "the sweep", func() bool { return count(t, pool, "swept") == 1 })
		equal(t, "remaining", must(l.Peek(ctx, ratelimit.Check{})).Remaining, 3)
	})

	t.Run("format version 1", func(t *testing.T) {
		must(pool.Exec(ctx, `CREATE TABLE v1 (id bytea PRIMARY KEY, namespace text NOT NULL, policy text NOT NULL, state bytea NOT NULL, expires_at timestamptz NOT NULL)`))
		for _, c := range storefixture.Version1 {
			must(pool.Exec(ctx, `INSERT INTO v1 VALUES ($1, 'fixture', $2, $3, '2059-01-02')`, must(hex.DecodeString(c.PostgresID)), c.Policy, must(hex.DecodeString(c.State))))
		}
		storefixture.CheckVersion1(t, must(pgstore.New(ctx, pool, "fixture", patient, pgstore.WithTable("v1"), pgstore.WithClock(storefixture.Clock))))
	})

	t.Run("unreadable state is reported and limited", func(t *testing.T) {
		store := must(pgstore.New(ctx, pool, "app", patient, pgstore.WithTable("spoiled")))
		for _, value := range storefixture.Unreadable() {
			must(pool.Exec(ctx, `TRUNCATE spoiled`))
			must(pool.Exec(ctx, `INSERT INTO spoiled VALUES ($1, 'app', 'default', $2, 'infinity')`, must(hex.DecodeString(storefixture.Digest("app\x00default\x00k"))), value))
			storefixture.CheckUnreadable(t, store)
		}
	})

	t.Run("a hot key leaves the pool to the application", func(t *testing.T) {
		small := newPool(t, addr, "&pool_max_conns=4")
		l := newLimiter(t, small, "default = 1000/day fail-closed", pgstore.WithTable("hot"))
		must(l.Allow(ctx, ratelimit.Check{}))
		blocker := must(pool.Begin(ctx))
		must(blocker.Exec(ctx, `SELECT FROM hot FOR UPDATE`))
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { must(l.Allow(ctx, ratelimit.Check{})) })
		}
		time.Sleep(200 * time.Millisecond)
		equal(t, "connections in use", small.Stat().AcquiredConns(), 1)
		equal(t, "error", blocker.Rollback(ctx), nil)
		wg.Wait()
		equal(t, "remaining", must(l.Peek(ctx, ratelimit.Check{})).Remaining, 799)
	})

	t.Run("stores that race for new and old rows", func(t *testing.T) {
		var wg sync.WaitGroup
		var admitted atomic.Int64
		start := make(chan struct{})
		for range 6 {
			l := newLimiter(t, pool, "default = 3/day fail-closed", pgstore.WithTable("raced"))
			wg.Go(func() {
				<-start
				for key := range 100 {
					d, err := l.Allow(ctx, ratelimit.Check{Key: fmt.Sprint(key)})
					if equal(t, "error", err, nil); d.Allowed {
						admitted.Add(1)
					}
				}
			})
		}
		close(start)
		wg.Wait()
		equal(t, "admitted", admitted.Load(), 300)

		// Another process inserts the row between this one's read and its write.
		other := must(pool.Begin(ctx))
		must(other.Exec(ctx, `INSERT INTO raced SELECT $1, namespace, policy, state, expires_at FROM raced LIMIT 1`,
			must(hex.DecodeString(storefixture.Digest("app\x00default\x00new")))))
		time.AfterFunc(300*time.Millisecond, func() { _ = other.Commit(ctx) })
		l := newLimiter(t, pool, "default = 3/day fail-closed", pgstore.WithTable("raced"))
		equal(t, "allowed on the other's spent row", must(l.Allow(ctx, ratelimit.Check{Key: "new"})).Allowed, false)
	})

	t.Run("waiting for another process's lock is no outage", func(t *testing.T) {
		store := must(pgstore.New(ctx, pool, "app", pgstore.WithTable("contended"), pgstore.WithTimeout(250*time.Millisecond)))
		l := must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies("default = 2/day fail-closed")), ratelimit.WithStore(store)))
		must(l.Allow(ctx, ratelimit.Check{}))
		blocker := must(pool.Begin(ctx))
		must(blocker.Exec(ctx, `SELECT FROM contended FOR UPDATE`))
		_, err := l.Allow(ctx, ratelimit.Check{})
		equal(t, fmt.Sprint(err, " is overload"), errors.Is(err, driver.ErrOverloaded), true)
		time.AfterFunc(time.Second, func() { _ = blocker.Rollback(ctx) })
		equal(t, "remaining after four deadlines", must(l.Allow(ctx, ratelimit.Check{})).Remaining, 0)
	})

	t.Run("a lost reply never charges twice", func(t *testing.T) {
		relay := testserver.NewRelay(t, addr)
		l := newLimiter(t, newPool(t, relay.Addr, ""), "lost = 10/day fail-closed")
		relay.DropReply.Store(new(func(reply []byte) bool { return bytes.Contains(reply, []byte("COMMIT")) }))
		_, err := l.Allow(ctx, ratelimit.Check{Policy: "lost"})
		equal(t, "fails", errors.Is(err, ratelimit.ErrUnavailable), true)
		equal(t, "remaining", must(l.Peek(ctx, ratelimit.Check{Policy: "lost"})).Remaining, 9)
	})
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
