package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// An outage is a store, and how to break it and mend it.
type outage struct {
	target     string
	begin, end func()
}

func frozen(kind string, server *testserver.Process) outage {
	return outage{kind + server.Addr, func() { server.Signal(syscall.SIGSTOP) }, func() { server.Signal(syscall.SIGCONT) }}
}

func relayed(t *testing.T, kind, addr string, drop bool) outage {
	relay := testserver.NewRelay(t, addr)
	if !drop {
		return outage{kind + relay.Addr, relay.Frozen.Lock, relay.Frozen.Unlock}
	}
	return outage{kind + relay.Addr, func() { relay.DropReply.Store(new(func([]byte) bool { return true })) }, func() { relay.DropReply.Store(nil) }}
}

func failover(t *testing.T) outage {
	master := testserver.Redis(t, "repl-diskless-sync-delay 0")
	replica := testserver.Redis(t, "replicaof 127.0.0.1 "+testserver.Port(master.Addr))
	testserver.Eventually(t, 20*time.Second, "replication", func() bool { return strings.Contains(replica.CLI("INFO"), "master_link_status:up") })
	sentinel := testserver.Sentinel(t, master)
	testserver.Eventually(t, 20*time.Second, "the sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.CLI("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
	})
	return outage{"sentinel " + sentinel.Addr, func() {
		sentinel.CLI("SENTINEL", "SET", "main", "down-after-milliseconds", "3600000") // hold the failover back
		master.Kill()
	}, func() {
		sentinel.CLI("SENTINEL", "SET", "main", "down-after-milliseconds", "300")
		testserver.Eventually(t, 30*time.Second, "the failover", func() bool {
			return strings.HasSuffix(sentinel.CLI("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"), testserver.Port(replica.Addr))
		})
	}}
}

var outages = map[string]func(*testing.T) outage{
	"Redis frozen":          func(t *testing.T) outage { return frozen("redis ", testserver.Redis(t)) },
	"Redis replies dropped": func(t *testing.T) outage { return relayed(t, "redis ", testserver.Redis(t).Addr, true) },
	"Redis killed": func(t *testing.T) outage {
		server := testserver.Redis(t)
		return outage{"redis " + server.Addr, server.Kill, server.Start}
	},
	"Redis out of memory": func(t *testing.T) outage {
		server := testserver.Redis(t)
		return outage{"redis " + server.Addr, func() { server.CLI("CONFIG", "SET", "maxmemory", "1") }, func() { server.CLI("CONFIG", "SET", "maxmemory", "0") }}
	},
	"a Sentinel failover": failover,
	"Cluster frozen": func(t *testing.T) outage {
		nodes, _ := testserver.Cluster(t, 1)
		return frozen("cluster ", nodes[0])
	},
	"PostgreSQL frozen": func(t *testing.T) outage {
		return relayed(t, "postgres ", testserver.Postgres(t, "fsync=off").Addr, false)
	},
	"PostgreSQL replies dropped": func(t *testing.T) outage {
		return relayed(t, "postgres ", testserver.Postgres(t, "fsync=off").Addr, true)
	},
	"PostgreSQL killed": func(t *testing.T) outage {
		server := testserver.Postgres(t, "fsync=off")
		return outage{"postgres " + server.Addr, server.Kill, server.Start}
	},
}

func TestOutages(t *testing.T) {
	for name, setUp := range outages {
		t.Run(name, func(t *testing.T) {
			o := setUp(t)
			l := newLimiter(t, "default = 10/day", openStore(t, o.target, defaultTimeout))
			shares := func() bool {
				before := l.degraded.Load()
				_, err := l.Allow(t.Context(), ratelimit.Check{Key: time.Now().String()})
				return err == nil && l.degraded.Load() == before
			}
			testserver.Eventually(t, 5*time.Second, "sharing starts", shares)

			o.begin()
			var admitted atomic.Int64
			call := func() time.Duration {
				start := time.Now()
				d, err := l.Allow(t.Context(), ratelimit.Check{Key: "during"})
				if equal(t, "error", err, nil); d.Allowed {
					admitted.Add(1)
				}
				return time.Since(start)
			}
			waits := make([]time.Duration, 51)
			waits[0] = call() // alone, so on the caller's own goroutine
			atOnce(50, func(i int) { waits[i+1] = max(call(), call()) })
			// The clients' own time-outs are seconds; the margin is for a busy test machine.
			equal(t, fmt.Sprint("the longest wait, ", slices.Max(waits), ", is near the deadline"), slices.Max(waits) < 5*defaultTimeout, true)

			time.Sleep(600 * time.Millisecond) // probes fail meanwhile
			equal(t, "the breaker is open", l.Status().Err != nil, true)
			for i := range waits {
				waits[i] = call()
			}
			slices.Sort(waits)
			equal(t, fmt.Sprint("the usual wait, ", waits[25], ", is no round trip"), waits[25] < time.Millisecond, true)
			equal(t, "admitted locally", admitted.Load(), 10)
			t.Logf("usual wait with the breaker open: %v", waits[25])

			o.end()
			testserver.Eventually(t, 2*time.Second, "sharing resumes", shares)
			testserver.Eventually(t, 10*time.Second, "no goroutine is left", func() bool { return ourGoroutines() == nil })
		})
	}
}

func TestOneFrozenNodeIsOneOutage(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	l := newLimiter(t, "default = 1000/s", openStore(t, "cluster "+addrs[0], defaultTimeout))
	traffic := func() bool {
		atOnce(32, func(i int) { _, _ = l.Allow(t.Context(), ratelimit.Check{Key: fmt.Sprint(i)}) })
		return l.Status().Err != nil
	}
	traffic()
	nodes[1].Signal(syscall.SIGSTOP)
	testserver.Eventually(t, 2*time.Second, "the breaker opens", traffic)
	for range 100 {
		time.Sleep(10 * time.Millisecond)
		equal(t, "still open", l.Status().Err != nil, true)
	}
	nodes[1].Signal(syscall.SIGCONT)
	testserver.Eventually(t, 2*time.Second, "it closes", func() bool { return l.Status().Err == nil })
}

func TestScriptFlushIsNoOutage(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	server := testserver.Redis(t)
	for _, target := range []string{"redis " + server.Addr, "cluster " + addrs[0]} {
		l := newLimiter(t, "default = 3/day", openStore(t, target, 10*time.Second))
		var admitted atomic.Int64
		for range 5 {
			for _, node := range append(nodes, server) {
				node.CLI("SCRIPT", "FLUSH")
			}
			atOnce(100, func(i int) {
				if d, _ := l.Allow(t.Context(), ratelimit.Check{Key: fmt.Sprint(i)}); d.Allowed {
					admitted.Add(1)
				}
			})
		}
		equal(t, "admitted and degraded", fmt.Sprint(admitted.Load(), l.degraded.Load()), "300 0")
	}
}
