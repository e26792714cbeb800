package pgstore_test

import (
	"context"
	"encoding/hex"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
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

// rowID returns the id of a key under the namespace "app" and the policy "default".
func rowID(key string) []byte {
	return must(hex.DecodeString(storefixture.Digest("app\x00default\x00" + key)))
}

// timeout is what the tests of failures give a store. It is above the default, so that a
// busy test machine isn't taken for an outage, and their distances are scaled with it.
const timeout = 2 * driver.DefaultTimeout

func newStore(t *testing.T, pool *pgxpool.Pool, table string) *pgstore.Store {
	clock := pgstore.WithClock(storefixture.Clock) // so that nothing refills
	return must(pgstore.New(t.Context(), pool, "app", pgstore.WithTable(table), pgstore.WithTimeout(timeout), clock))
}

var roomyRule = &driver.Rule{Name: "default", Label: "default", Algorithm: driver.Monthly, Limit: 1_000_000, Cost: 1}

func opsOn(keys ...string) []driver.Op {
	var ops []driver.Op
	for _, key := range keys {
		ops = append(ops, driver.Op{Rule: roomyRule, Key: key, Cost: 1})
	}
	return ops
}

func take(store *pgstore.Store, keys ...string) error {
	return store.Do(context.Background(), driver.Take, opsOn(keys...))
}

// warmUp charges a key until the store has a connection that answers in time.
func warmUp(t *testing.T, store *pgstore.Store) {
	t.Helper()
	testserver.Eventually(t, 25*timeout, "the store decides", func() bool {
		return take(store, "warm-up") == nil
	})
}

// used returns how much of a key the table has recorded.
func (srv sharedServer) used(t *testing.T, table, key string) int {
	ops := opsOn(key)
	equal(t, "error", newStore(t, srv.pool, table).Do(t.Context(), driver.Peek, ops), nil)
	return int(ops[0].Used)
}

// A verdict is what a store's error tells the limiter.
type verdict string

const (
	decided    verdict = "decided"
	overloaded verdict = "overloaded"
	notApplied verdict = "down, and not applied"
	unknown    verdict = "down, and perhaps applied"
)

func verdictOf(err error) verdict {
	switch {
	case err == nil:
		return decided
	case errors.Is(err, driver.ErrOverloaded):
		return overloaded
	case errors.Is(err, driver.ErrNotApplied):
		return notApplied
	default:
		return unknown
	}
}

// inTheEnd returns a call's error once any late reply has come.
func inTheEnd(err error) error {
	if late, ok := errors.AsType[*driver.LateError](err); ok {
		_, err = late.Wait()
	}
	return err
}

func expect(t *testing.T, what string, err error, want verdict) {
	t.Helper()
	if got := verdictOf(err); got != want {
		t.Errorf("%s: got %q (%v), want %q", what, got, err, want)
	}
}

// An outcome is how one call ended.
type outcome struct {
	err  error
	took time.Duration
}

// atIntervals starts n calls, one in each interval, and waits for them all.
func atIntervals(n int, interval time.Duration, call func(i int) error) []outcome {
	outcomes := make([]outcome, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			time.Sleep(time.Duration(i) * interval)
			start := time.Now()
			err := call(i)
			outcomes[i] = outcome{err: err, took: time.Since(start)}
		})
	}
	wg.Wait()
	return outcomes
}

// expectAll checks each call's verdict, and that none waited more than five timeouts.
func expectAll(t *testing.T, what string, outcomes []outcome, want verdict) {
	t.Helper()
	for _, o := range outcomes {
		if verdictOf(o.err) != want || o.took > 5*timeout {
			t.Errorf("%s: got %v after %v, want %q", what, o.err, o.took, want)
			return
		}
	}
}
