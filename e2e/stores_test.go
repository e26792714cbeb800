package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
	"github.com/ratelimit/ratelimit/redisstore"
)

// openStore connects, with the clients' default options, to "redis ADDR", "cluster
// ADDR", "sentinel ADDR" or "postgres ADDR".
func openStore(t *testing.T, target string, timeout time.Duration) ratelimit.Store {
	kind, addr, _ := strings.Cut(target, " ")
	if kind == "postgres" {
		pool, err := pgxpool.New(t.Context(), testserver.PostgresURL(addr))
		noError(t, err)
		t.Cleanup(pool.Close)
		store, err := pgstore.New(t.Context(), pool, "e2e", pgstore.WithTimeout(timeout))
		noError(t, err)
		return store
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs: []string{addr}, IsClusterMode: kind == "cluster", MasterName: map[string]string{"sentinel": "main"}[kind],
	})
	t.Cleanup(func() { _ = client.Close() })
	return redisstore.New(client, "e2e", redisstore.WithTimeout(timeout))
}

const defaultTimeout = 100 * time.Millisecond

// A watchedLimiter counts its degraded decisions.
type watchedLimiter struct {
	*ratelimit.PolicyLimiter
	degraded atomic.Int64
}

func newLimiter(t *testing.T, text string, store ratelimit.Store) *watchedLimiter {
	policies, err := ratelimit.ParsePolicies(text)
	noError(t, err)
	l := new(watchedLimiter)
	l.PolicyLimiter, err = ratelimit.NewLimiter(policies, ratelimit.WithStore(store), ratelimit.WithObserver(func(_ context.Context, e ratelimit.Event) {
		if e.Degraded {
			l.degraded.Add(1)
		}
	}))
	noError(t, err)
	return l
}

func onEachStore(t *testing.T, test func(t *testing.T, target string)) {
	t.Run("redis", func(t *testing.T) { test(t, "redis "+testserver.Redis(t).Addr) })
	t.Run("postgres", func(t *testing.T) { test(t, "postgres "+testserver.Postgres(t, "fsync=off").Addr) })
	t.Run("cluster", func(t *testing.T) {
		_, addrs := testserver.Cluster(t, 3)
		test(t, "cluster "+addrs[0])
	})
}

// atOnce releases n goroutines together.
func atOnce(n int, f func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			f(i)
		})
	}
	close(start)
	wg.Wait()
}

const fleetPolicies = "default = 250/3650d fail-closed; user = 1000/3650d fail-closed; tenant = 400/3650d fail-closed"

var oddKeys = []string{"", "}{", "\x00\x00", strings.Repeat("k", 16<<10)}

// replica is the work of one process. It prints how many calls it got for each odd
// key, and for the tenant.
func replica(t *testing.T, target string) {
	l := newLimiter(t, fleetPolicies, openStore(t, target, 10*time.Second))
	admitted := make([]atomic.Int64, len(oddKeys)+1)
	atOnce(100, func(caller int) {
		for i := range 2 * len(admitted) {
			checks := []ratelimit.Check{{Policy: "user", Key: fmt.Sprint(caller % 7)}, {Policy: "tenant", Key: "tenant"}}
			if i %= len(admitted); i < len(oddKeys) {
				checks = []ratelimit.Check{{Key: oddKeys[i]}}
			} else if caller%2 == 0 {
				slices.Reverse(checks)
			}
			d, err := l.Allow(t.Context(), checks...)
			if equal(t, "error", err, nil); d.Allowed {
				admitted[i].Add(1)
			}
		}
	})
	for i := range admitted {
		fmt.Println(admitted[i].Load())
	}
}

func TestThreeProcessesAdmitExactlyTheLimit(t *testing.T) {
	if target := os.Getenv("REPLICA_OF"); target != "" {
		replica(t, target)
		return
	}
	onEachStore(t, func(t *testing.T, target string) {
		outputs := make([][]byte, 3)
		atOnce(len(outputs), func(i int) {
			cmd := exec.Command(os.Args[0], "-test.run=^TestThreeProcessesAdmitExactlyTheLimit$")
			cmd.Env = append(os.Environ(), "REPLICA_OF="+target)
			var err error
			if outputs[i], err = cmd.Output(); err != nil {
				t.Errorf("%v\n%s", err, outputs[i])
			}
		})
		var totals [5]int
		for _, output := range outputs {
			for i, line := range strings.SplitN(string(output), "\n", len(totals)) {
				var n int
				_, err := fmt.Sscan(line, &n)
				noError(t, err)
				totals[i] += n
			}
		}
		equal(t, "admitted", totals, [5]int{250, 250, 250, 250, 400})

		l, spent := newLimiter(t, fleetPolicies, openStore(t, target, 10*time.Second)), 0
		for user := range 7 {
			d, err := l.Peek(t.Context(), ratelimit.Check{Policy: "user", Key: fmt.Sprint(user)})
			noError(t, err)
			spent += d.Limit - d.Remaining
		}
		equal(t, "spent by the users", spent, 400)
	})
}

func TestOverloadIsNotAnOutage(t *testing.T) {
	onEachStore(t, func(t *testing.T, target string) {
		l := newLimiter(t, "default = 1000/3650d", openStore(t, target, defaultTimeout))
		var admitted atomic.Int64
		atOnce(20_000, func(i int) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			key := "shared"
			if i%4 == 0 { // some clients hang up, before or during their call
				key = "impatient"
				time.AfterFunc(time.Duration(i%1000)*time.Microsecond, cancel)
			}
			if d, _ := l.Allow(ctx, ratelimit.Check{Key: key}); d.Allowed && key == "shared" {
				admitted.Add(1)
			}
		})
		equal(t, "admitted", admitted.Load(), 1000)
		equal(t, "degraded", l.degraded.Load(), 0)
	})
}

// ourGoroutines returns the stacks that are in the library, apart from tests.
func ourGoroutines() (stacks []string) {
	buffer := make([]byte, 1<<22)
	for stack := range strings.SplitSeq(string(buffer[:runtime.Stack(buffer, true)]), "\n\n") {
		if strings.Contains(stack, "ratelimit/internal/batch.") || strings.Contains(stack, "store.(*Store)") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
