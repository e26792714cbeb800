package pgstore_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
)

func (srv sharedServer) testHotKey(t *testing.T) {
	ctx := t.Context()
	small := newPool(t, srv.addr, "&pool_max_conns=4")
	l := newLimiter(t, small, "default = 1000/day fail-closed", pgstore.WithTable("hot"))
	must(l.Allow(ctx, ratelimit.Check{}))
	blocker := must(srv.pool.Begin(ctx))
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
}

func (srv sharedServer) testRacingStores(t *testing.T) {
	ctx := t.Context()
	var wg sync.WaitGroup
	var admitted atomic.Int64
	start := make(chan struct{})
	for range 6 {
		l := newLimiter(t, srv.pool, "default = 3/day fail-closed", pgstore.WithTable("raced"))
		wg.Go(func() {
			<-start
			for key := range 100 {
				d, err := l.Allow(ctx, ratelimit.Check{Key: fmt.Sprint(key)})
				equal(t, "error", err, nil)
				if d.Allowed {
					admitted.Add(1)
				}
			}
		})
	}
	close(start)
	wg.Wait()
	equal(t, "admitted", admitted.Load(), 300)

	// Another process inserts the row between this one's read and its write.
	other := must(srv.pool.Begin(ctx))
	must(other.Exec(ctx, `INSERT INTO raced
		SELECT $1, namespace, policy, state, expires_at FROM raced LIMIT 1`,
		rowID("new")))
	time.AfterFunc(300*time.Millisecond, func() { _ = other.Commit(ctx) })
	l := newLimiter(t, srv.pool, "default = 3/day fail-closed", pgstore.WithTable("raced"))
	equal(t, "allowed on the other's spent row", must(l.Allow(ctx, ratelimit.Check{Key: "new"})).Allowed, false)
}

func (srv sharedServer) testWaitingForALock(t *testing.T) {
	ctx := t.Context()
	timeout := pgstore.WithTimeout(250 * time.Millisecond)
	store := must(pgstore.New(ctx, srv.pool, "app", pgstore.WithTable("contended"), timeout))
	policies := must(ratelimit.ParsePolicies("default = 2/day fail-closed"))
	l := must(ratelimit.NewLimiter(policies, ratelimit.WithStore(store)))
	must(l.Allow(ctx, ratelimit.Check{}))
	blocker := must(srv.pool.Begin(ctx))
	must(blocker.Exec(ctx, `SELECT FROM contended FOR UPDATE`))
	_, err := l.Allow(ctx, ratelimit.Check{})
	equal(t, fmt.Sprint(err, " is overload"), errors.Is(err, driver.ErrOverloaded), true)
	equal(t, "error", blocker.Rollback(ctx), nil)

	blocker = must(srv.pool.Begin(ctx))
	must(blocker.Exec(ctx, `SELECT FROM contended FOR UPDATE`))
	time.AfterFunc(375*time.Millisecond, func() { _ = blocker.Rollback(ctx) })
	equal(t, "remaining after a wait past the timeout", must(l.Allow(ctx, ratelimit.Check{})).Remaining, 0)
}

func (srv sharedServer) testLongKey(t *testing.T) {
	// Keys that travelled would stretch the round trips of every call in their batch.
	store := newStore(t, newPool(t, testserver.FarAway(t, srv.addr, timeout/10), ""), "long")
	warmUp(t, store)
	long := strings.Repeat("\x00\xff", 2<<20)
	outcomes := atIntervals(40, timeout/20, func(i int) error {
		if i%4 == 0 {
			return take(store, long)
		}
		return take(store, fmt.Sprint(i))
	})
	expectAll(t, "calls", outcomes, decided)
	equal(t, "used", srv.used(t, "long", long), 10)
	equal(t, "large rows", count(t, srv.pool, "long WHERE pg_column_size(long) > 200"), 0)
}

func (srv sharedServer) testLostReply(t *testing.T) {
	ctx := t.Context()
	relay := testserver.NewRelay(t, srv.addr)
	l := newLimiter(t, newPool(t, relay.Addr, ""), "lost = 10/day fail-closed")
	dropCommits := func(reply []byte) bool { return bytes.Contains(reply, []byte("COMMIT")) }
	relay.DropReply.Store(&dropCommits)
	_, err := l.Allow(ctx, ratelimit.Check{Policy: "lost"})
	equal(t, "fails", errors.Is(err, ratelimit.ErrUnavailable), true)
	equal(t, "remaining", must(l.Peek(ctx, ratelimit.Check{Policy: "lost"})).Remaining, 9)
}
