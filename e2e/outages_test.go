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
	// overload is set if the store stays up.
	overload bool
	// forgets is set if the server comes back without its data, or may have dropped a call.
	forgets bool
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
		target:  target{kind: kind, addr: server.Addr},
		begin:   server.Kill,
		end:     server.Start,
		forgets: kind == kindRedis,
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
		target:   target{kind: kindRedis, addr: server.Addr},
		begin:    func() { server.CLI("CONFIG", "SET", "maxmemory", "1") },
		end:      func() { server.CLI("CONFIG", "SET", "maxmemory", "0") },
		overload: true,
	}
}

func sentinelFailover(t *testing.T) outage {
	master, replica, sentinel := testserver.WatchedPair(t)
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
	const policies = "default = 1000/3650d fixed"
	l := newLimiter(t, policies, openStore(t, o.target, defaultTimeout))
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
	for range 400 {
		timeCall()
	}
	time.Sleep(100 * time.Millisecond) // A replica catches up.

	// As the outage begins, no call waits much past the store's deadline.
	o.begin()
	loneWait := timeCall()
	crowdWaits := make([]time.Duration, 50)
	atOnce(len(crowdWaits), func(i int) { crowdWaits[i] = max(timeCall(), timeCall()) })
	longest := max(loneWait, slices.Max(crowdWaits))
	// The clients' own time-outs are seconds. The margin is for a busy test machine.
	if longest >= 5*defaultTimeout {
		t.Errorf("the longest wait, %v, is not near the deadline", longest)
	}

	// Soon, calls don't wait at all.
	if !o.overload {
		testserver.Eventually(t, 2*time.Second, "the breaker opens", func() bool { return !storeDecides() && l.breakerIsOpen() })
	}
	waits := make([]time.Duration, 1001)
	for i := range waits {
		waits[i] = timeCall()
	}
	slices.Sort(waits)
	if median := waits[len(waits)/2]; median >= time.Millisecond {
		t.Errorf("the usual wait, %v, is as long as a round trip", median)
	}
	equal(t, "the breaker is open", l.breakerIsOpen(), !o.overload)
	equal(t, "admitted in all", admitted.Load(), 1000)

	o.end()
	testserver.Eventually(t, 2*time.Second, "sharing resumes", storeDecides)
	testserver.Eventually(t, 3*time.Second, "all is written back", func() bool { return l.Status().Backlog.Keys == 0 })
	if !o.forgets {
		other := newLimiter(t, "default = 2000/3650d fixed", openStore(t, o.target, patientTimeout))
		d, err := other.Peek(t.Context(), ratelimit.Check{Key: "during"})
		noError(t, err)
		equal(t, "spent, as another replica sees it", d.Limit-d.Remaining, 1000)
	}
	testserver.Eventually(t, 10*time.Second, "no goroutine is left", func() bool { return len(ourGoroutines()) == 0 })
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

func TestGoodLoginsThatMeetSlowRepliesDoNotCount(t *testing.T) {
	for kind, server := range map[storeKind]*testserver.Process{kindRedis: testserver.Redis(t), kindPostgres: startPostgres(t)} {
		t.Run(string(kind), func(t *testing.T) {
			const policies = "default = 5/15m sliding lockout 15m"
			relay := testserver.NewRelay(t, server.Addr)
			l := newLimiter(t, policies, openStore(t, target{kind: kind, addr: relay.Addr}, defaultTimeout))
			noError(t, l.Ping(t.Context()))

			for range 5 {
				relay.Frozen.Lock()
				time.AfterFunc(150*time.Millisecond, relay.Frozen.Unlock)
				r, err := l.Reserve(t.Context(), ratelimit.Check{Key: "alice"})
				noError(t, err)
				equal(t, "allowed", r.Decision.Allowed, true)
				noError(t, r.Refund(t.Context()))
				testserver.Eventually(t, 3*time.Second, "all is written back", func() bool { return l.Status().Backlog.Keys == 0 })
			}

			other := newLimiter(t, policies, openStore(t, target{kind: kind, addr: server.Addr}, patientTimeout))
			d, err := other.Peek(t.Context(), ratelimit.Check{Key: "alice"})
			noError(t, err)
			equal(t, "tries left", d.Remaining, 5)
		})
	}
}
