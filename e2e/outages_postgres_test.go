package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// doubledTimeout keeps a busy test machine from being taken for an outage. The distances and
// rates of the tests that use it are scaled with it.
const doubledTimeout = 2 * defaultTimeout

// quotaPolicy refills too slowly to give back a token during a test.
const quotaPolicy = "default = 1/day burst 1000 fail-open"

func postgresLimiter(t *testing.T, addr string) *watchedLimiter {
	return newLimiter(t, quotaPolicy, openStore(t, target{kind: kindPostgres, addr: addr}, doubledTimeout))
}

// expectRecorded waits until the limiters have written everything back, and checks how much
// of the key the server then has.
func expectRecorded(t *testing.T, addr, key string, want int, limiters ...*watchedLimiter) {
	t.Helper()
	witness := postgresLimiter(t, addr)
	used := func() int {
		d, err := witness.Peek(t.Context(), ratelimit.Check{Key: key})
		if err != nil {
			return -1
		}
		return d.Limit - d.Remaining
	}
	testserver.Eventually(t, 20*time.Second, "every charge is recorded", func() bool { return used() >= want })
	for _, l := range limiters {
		testserver.Eventually(t, 10*time.Second, "the backlog is empty", func() bool {
			return l.Status().Backlog == ratelimit.Backlog{}
		})
	}
	equal(t, "recorded", used(), want)
}

func TestAHeldPostgresRowDegradesOnlyItsKey(t *testing.T) {
	addr := startPostgres(t).Addr
	l := postgresLimiter(t, addr)
	_, err := l.Allow(t.Context(), ratelimit.Check{Key: "held", Cost: 980})
	noError(t, err)

	holder, err := pgx.Connect(t.Context(), testserver.PostgresURL(addr))
	noError(t, err)
	defer func() { _ = holder.Close(context.Background()) }()
	_, err = holder.Exec(t.Context(), "BEGIN; SELECT FROM ratelimit_state FOR UPDATE")
	noError(t, err)

	const callsOnEach = 50
	var admitted atomic.Int64
	atOnce(callsOnEach, func(i int) {
		time.Sleep(time.Duration(i) * doubledTimeout / 10)
		d, err := l.Allow(t.Context(), ratelimit.Check{Key: "held"})
		equal(t, "error", err, nil)
		if d.Allowed {
			admitted.Add(1)
		}
	})
	equal(t, "admitted on the held row", admitted.Load(), 20)

	degraded := l.degraded.Load()
	for i := range callsOnEach {
		_, err := l.Allow(t.Context(), ratelimit.Check{Key: fmt.Sprint(i)})
		noError(t, err)
	}
	equal(t, "degraded calls for other keys", l.degraded.Load()-degraded, 0)
	equal(t, "the breaker is open", l.breakerIsOpen(), false)

	_, err = holder.Exec(t.Context(), "ROLLBACK")
	noError(t, err)
	expectRecorded(t, addr, "held", 1000, l)
}

func TestTenReplicasOnOnePostgresRowRecordEveryCharge(t *testing.T) {
	const replicas, callsEach = 10, 30
	addr := startPostgres(t).Addr
	farAddr := testserver.FarAway(t, addr, doubledTimeout/10)
	limiters := make([]*watchedLimiter, replicas)
	for i := range limiters {
		limiters[i] = postgresLimiter(t, farAddr)
	}

	atOnce(replicas*callsEach, func(i int) {
		time.Sleep(time.Duration(i) * doubledTimeout / 2 / replicas)
		l := limiters[i%replicas]
		d, err := l.Allow(t.Context(), ratelimit.Check{Key: "tenant"})
		equal(t, "error", errors.Join(err, l.Status().Err), nil)
		equal(t, "allowed", d.Allowed, true)
	})
	expectRecorded(t, addr, "tenant", replicas*callsEach, limiters...)
}
