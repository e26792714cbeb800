package pgstore_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
)

// hold runs a statement in a transaction that stays open until release is called.
func (srv sharedServer) hold(t *testing.T, sql string, args ...any) (release func()) {
	tx := must(srv.pool.Begin(t.Context()))
	release = func() { _ = tx.Rollback(context.Background()) }
	t.Cleanup(release)
	must(tx.Exec(t.Context(), sql, args...))
	return release
}

// callBesideHeldRow calls on the key "held", alone and with another key, and on other keys,
// old and new. It returns how the two kinds of call ended.
func callBesideHeldRow(store *pgstore.Store) (held, others []outcome) {
	const calls = 100
	var wg sync.WaitGroup
	wg.Go(func() {
		held = atIntervals(calls, timeout/15, func(i int) error {
			if i%2 == 0 {
				return take(store, "held", "beside")
			}
			return take(store, "held")
		})
	})
	others = atIntervals(calls, timeout/15, func(i int) error {
		return take(store, "other", fmt.Sprint("new", i))
	})
	wg.Wait()
	return held, others
}

func median(outcomes []outcome) time.Duration {
	var waits []time.Duration
	for _, o := range outcomes {
		waits = append(waits, o.took)
	}
	slices.Sort(waits)
	return waits[len(waits)/2]
}

func (srv sharedServer) testHeldRow(t *testing.T) {
	for _, c := range []struct {
		table      string
		usedBefore int
		sql        string
	}{
		{"locked", 1, `SELECT FROM locked WHERE id = $1 FOR UPDATE`},
		{"shared", 1, `SELECT FROM shared WHERE id = $1 FOR SHARE`},
		{"updated", 1, `UPDATE updated SET state = '' WHERE id = $1`},
		{"deleted", 1, `DELETE FROM deleted WHERE id = $1`},
		{"inserted", 0, `INSERT INTO inserted VALUES ($1, 'app', 'default', '', 'infinity')`},
	} {
		t.Run(c.table, func(t *testing.T) {
			// One connection leaves the other keys no way around a call that waits.
			store := newStore(t, newPool(t, srv.addr, "&pool_max_conns=1"), c.table)
			for range c.usedBefore {
				expect(t, "before", take(store, "held"), decided)
			}

			release := srv.hold(t, c.sql, rowID("held"))
			held, others := callBesideHeldRow(store)
			expectAll(t, "the held row", held, overloaded)
			expectAll(t, "other rows", others, decided)
			if median(others) >= timeout/4 {
				t.Errorf("the usual call for another row took %v, so it waited for the held one", median(others))
			}

			peeked := opsOn("held")
			expect(t, "a Peek", store.Do(t.Context(), driver.Peek, peeked), decided)
			equal(t, "used, as last committed", peeked[0].Used, int64(c.usedBefore))

			release()
			testserver.Eventually(t, 10*timeout, "the row is used again", func() bool { return take(store, "held") == nil })
			equal(t, "used of the held row", srv.used(t, c.table, "held"), c.usedBefore+1)
			equal(t, "used of the row beside it", srv.used(t, c.table, "beside"), 0)
			equal(t, "used of another row", srv.used(t, c.table, "other"), len(others))
		})
	}
}

func (srv sharedServer) testHeldRowFarAway(t *testing.T) {
	store := newStore(t, newPool(t, testserver.FarAway(t, srv.addr, timeout*55/100), ""), "far")
	warmUp(t, store)
	expect(t, "before", take(store, "held"), decided)

	srv.hold(t, `SELECT FROM far WHERE id = $1 FOR UPDATE`, rowID("held"))
	held, others := callBesideHeldRow(store)
	expectAll(t, "the held row", held, overloaded)
	for _, o := range others {
		expect(t, "another row", inTheEnd(o.err), decided)
	}
	equal(t, "used of another row", srv.used(t, "far", "other"), len(others))
}

func (srv sharedServer) testLockedTable(t *testing.T) {
	pool := newPool(t, srv.addr, "")
	store := newStore(t, pool, "altered")
	pool.Reset() // The first round finds its statements unprepared, and the second prepared.
	for range 2 {
		release := srv.hold(t, `LOCK TABLE altered`)
		expectAll(t, "while locked", atIntervals(20, timeout/10, func(int) error { return take(store, "k") }), overloaded)
		release()
		expect(t, "afterwards", take(store, "k"), decided)
	}
	equal(t, "used", srv.used(t, "altered", "k"), 2)
}

func (srv sharedServer) testContendedRow(t *testing.T) {
	const replicas, callsEach = 10, 40
	addr := testserver.FarAway(t, srv.addr, timeout/10)
	stores := make([]*pgstore.Store, replicas)
	for i := range stores {
		stores[i] = newStore(t, newPool(t, addr, ""), "tenant")
		warmUp(t, stores[i])
	}

	outcomes := atIntervals(replicas*callsEach, timeout/2/replicas, func(i int) error {
		return take(stores[i%replicas], "tenant")
	})
	charged := 0
	for _, o := range outcomes {
		if o.err != nil {
			expectAll(t, "a call that lost its turn", []outcome{o}, overloaded)
		}
		if inTheEnd(o.err) == nil {
			charged++
		}
	}
	equal(t, "used", srv.used(t, "tenant", "tenant"), charged)
	t.Logf("the store decided %d of %d, usually in %v", charged, len(outcomes), median(outcomes))
	if charged < len(outcomes)*2/3 {
		t.Errorf("the store decided only %d of %d", charged, len(outcomes))
	}
}
