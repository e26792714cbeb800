package pgstore_test

import (
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testlog"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
)

func (srv sharedServer) testSweep(t *testing.T) {
	ctx := t.Context()
	store := must(pgstore.New(ctx, srv.pool, "app", patient, pgstore.WithTable("swept")))
	log := new(testlog.Buffer)
	policies := ratelimit.Policies{"default": ratelimit.PerHour(5)}
	l := must(ratelimit.NewLimiter(policies, ratelimit.WithStore(store), ratelimit.WithLogger(log.Logger())))
	const addExpired = `INSERT INTO swept
		SELECT int4send(n), 'app', 'old', '', now() - interval '1s' FROM generate_series(1, 2500) n`
	must(l.Allow(ctx, ratelimit.Check{}))
	must(srv.pool.Exec(ctx, addExpired))
	equal(t, "removed", must(store.Sweep(ctx)), 2500)

	must(srv.pool.Exec(ctx, addExpired))
	store.MakeSweepDue()
	must(l.Allow(ctx, ratelimit.Check{}))
	testserver.Eventually(t, 10*time.Second, "the sweep", func() bool { return count(t, srv.pool, "swept") == 1 })
	equal(t, "remaining", must(l.Peek(ctx, ratelimit.Check{})).Remaining, 3)

	// A row that another table refers to can't be deleted.
	must(srv.pool.Exec(ctx, addExpired))
	must(srv.pool.Exec(ctx, "CREATE TABLE pinned (id bytea REFERENCES swept); INSERT INTO pinned VALUES (int4send(1))"))
	store.MakeSweepDue()
	must(l.Allow(ctx, ratelimit.Check{}))
	testserver.Eventually(t, 20*time.Second, "the warning", func() bool { return log.Has("the sweep failed") })
}
