package e2e

import (
	"slices"
	"strconv"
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
	target target
	begin  func()
	end    func()
}

var outages = map[string]func(*testing.T) outage{
	"Redis frozen": func(t *testing.T) outage {
		return frozen(kindRedis, testserver.Redis(t))
	},
	"Redis replies dropped": func(t *testing.T) outage {
		return repliesDropped(t, kindRedis, testserver.Redis(t))
	},
	"Redis killed": func(t *testing.T) outage {
		return killed(kindRedis, testserver.Redis(t))
	},
	"Redis out of memory": redisOutOfMemory,
	"a Sentinel failover": sentinelFailover,
	"Cluster frozen": func(t *testing.T) outage {
		nodes, _ := testserver.Cluster(t, 1)
		return frozen(kindCluster, nodes[0])
	},
	"PostgreSQL frozen": func(t *testing.T) outage {
		// It has a process for each connection, so one signal wouldn't freeze it.
		return repliesHeld(t, kindPostgres, startPostgres(t))
	},
	"PostgreSQL replies dropped": func(t *testing.T) outage {
		return repliesDropped(t, kindPostgres, startPostgres(t))
	},
	"PostgreSQL killed": func(t *testing.T) outage {
		return killed(kindPostgres, startPostgres(t))
	},
}

func frozen(kind storeKind, server *testserver.Process) outage {
	return outage{
		target: target{kind: kind, addr: server.Addr},
		begin:  func() { server.Signal(syscall.SIGSTOP) },
		end:    func() { server.Signal(syscall.SIGCONT) },
	}
}

func killed(kind storeKind, server *testserver.Process) outage {
	return outage{
		target: target{kind: kind, addr: server.Addr},
		begin:  server.Kill,
		end:    server.Start,
	}
}

func repliesHeld(t *testing.T, kind storeKind, server *testserver.Process) outage {
	relay := testserver.NewRelay(t, server.Addr)
	return outage{
		target: target{kind: kind, addr: relay.Addr},
		begin:  relay.Frozen.Lock,
		end:    relay.Frozen.Unlock,
	}
}

func repliesDropped(t *testing.T, kind storeKind, server *testserver.Process) outage {
	relay := testserver.NewRelay(t, server.Addr)
	dropAll := func([]byte) bool { return true }
	return outage{
		target: target{kind: kind, addr: relay.Addr},
		begin:  func() { relay.DropReply.Store(&dropAll) },
		end:    func() { relay.DropReply.Store(nil) },
	}
}

func redisOutOfMemory(t *testing.T) outage {
	server := testserver.Redis(t)
	return outage{
		target: target{kind: kindRedis, addr: server.Addr},
		begin:  func() { server.CLI("CONFIG", "SET", "maxmemory", "1") },
		end:    func() { server.CLI("CONFIG", "SET", "maxmemory", "0") },
	}
}

func sentinelFailover(t *testing.T) outage {
	master := testserver.Redis(t, "repl-diskless-sync-delay 0")
	replica := testserver.Redis(t, "replicaof 127.0.0.1 "+testserver.Port(master.Addr))
	testserver.Eventually(t, 20*time.Second, "replication", func() bool {
		return strings.Contains(replica.CLI("INFO"), "master_link_status:up")
	})
	sentinel := testserver.Sentinel(t, master)
	testserver.Eventually(t, 20*time.Second, "the sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.CLI("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
	})

	return outage{
		target: target{kind: kindSentinel, addr: sentinel.Addr},
		begin: func() {
			// The failover is held back, so that the outage lasts until the test ends it.
			sentinel.CLI("SENTINEL", "SET", "main", "down-after-milliseconds", "3600000")
			master.Kill()
		},
		end: func() {
			sentinel.CLI("SENTINEL", "SET", "main", "down-after-milliseconds", "300")
			testserver.Eventually(t, 30*time.Second, "the failover", func() bool {
				masterAddr := sentinel.CLI("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main")
				return strings.HasSuffix(masterAddr, testserver.Port(replica.Addr))
			})
		},
	}
}

func TestOutages(t *testing.T) {
	for name, setUp := range outages {
		t.Run(name, func(t *testing.T) { testOutage(t, setUp(t)) })
	}
}

func testOutage(t *testing.T, o outage) {
	l := newLimiter(t, "default = 10/day", openStore(t, o.target, defaultTimeout))
	storeDecides := func() bool {
		before := l.degraded.Load()
		_, err := l.Allow(t.Context(), ratelimit.Check{Key: time.Now().String()})
		return err == nil && l.degraded.Load() == before
	}
	var admitted atomic.Int64
	timeCall := func() time.Duration {
		start := time.Now()
		d, err := l.Allow(t.Context(), ratelimit.Check{Key: "during"})
		equal(t, "error", err, nil)
		if d.Allowed {
			admitted.Add(1)
		}
		return time.Since(start)
	}
	testserver.Eventually(t, 5*time.Second, "sharing starts", storeDecides)

	// As the outage begins, no call waits much past the store's deadline. The first is
	// alone, so it may run on the caller's own goroutine.
	o.begin()
	loneWait := timeCall()
	crowdWaits := make([]time.Duration, 50)
	atOnce(len(crowdWaits), func(i int) { crowdWaits[i] = max(timeCall(), timeCall()) })
	longest := max(loneWait, slices.Max(crowdWaits))
	// The clients' own time-outs are seconds. The margin is for a busy test machine.
	if longest >= 5*defaultTimeout {
		t.Errorf("the longest wait, %v, is not near the deadline", longest)
	}

	// Once the breaker is open, calls don't wait at all.
	time.Sleep(600 * time.Millisecond) // Probes fail meanwhile.
	equal(t, "the breaker is open", l.breakerIsOpen(), true)
	waits := make([]time.Duration, 51)
	for i := range waits {
		waits[i] = timeCall()
	}
	slices.Sort(waits)
	median := waits[len(waits)/2]
	if median >= time.Millisecond {
		t.Errorf("the usual wait, %v, is as long as a round trip", median)
	}
	equal(t, "admitted locally", admitted.Load(), 10)
	t.Logf("usual wait with the breaker open: %v", median)

	o.end()
	testserver.Eventually(t, 2*time.Second, "sharing resumes", storeDecides)
	testserver.Eventually(t, 10*time.Second, "no goroutine is left", func() bool { return len(ourGoroutines()) == 0 })
}

func TestOneFrozenNodeIsOneOutage(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	l := newLimiter(t, "default = 1000/s", openStore(t, target{kind: kindCluster, addr: addrs[0]}, defaultTimeout))
	callEveryNode := func() {
		atOnce(32, func(i int) { _, _ = l.Allow(t.Context(), ratelimit.Check{Key: strconv.Itoa(i)}) })
	}
	callEveryNode()

	nodes[1].Signal(syscall.SIGSTOP)
	testserver.Eventually(t, 2*time.Second, "the breaker opens", func() bool {
		callEveryNode()
		return l.breakerIsOpen()
	})

	// The healthy nodes must not close it again.
	for range 100 {
		time.Sleep(10 * time.Millisecond)
		equal(t, "still open", l.breakerIsOpen(), true)
	}

	nodes[1].Signal(syscall.SIGCONT)
	testserver.Eventually(t, 2*time.Second, "it closes", func() bool { return !l.breakerIsOpen() })
}

func TestScriptFlushIsNoOutage(t *testing.T) {
	nodes, addrs := testserver.Cluster(t, 3)
	single := testserver.Redis(t)
	servers := append([]*testserver.Process{single}, nodes...)
	targets := []target{
		{kind: kindRedis, addr: single.Addr},
		{kind: kindCluster, addr: addrs[0]},
	}

	for _, to := range targets {
		l := newLimiter(t, "default = 3/day", openStore(t, to, patientTimeout))
		var admitted atomic.Int64
		for range 5 {
			for _, server := range servers {
				server.CLI("SCRIPT", "FLUSH")
			}
			atOnce(100, func(i int) {
				d, _ := l.Allow(t.Context(), ratelimit.Check{Key: strconv.Itoa(i)})
				if d.Allowed {
					admitted.Add(1)
				}
			})
		}
		equal(t, "admitted", admitted.Load(), 300)
		equal(t, "degraded", l.degraded.Load(), 0)
	}
}
