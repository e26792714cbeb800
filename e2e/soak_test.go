//go:build soak

package e2e

import (
	"context"
	"flag"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/promlimit"
)

var soakTime = flag.Duration("soak", 10*time.Minute, "how long TestSoak runs")

const (
	soakMaxKeys = 10_000
	soakClients = 10 * soakMaxKeys // so that the memory store must evict
	soakWorkers = 8

	// Reloads alternate between these policies. Whatever the mixture, the hot key may get
	// no more than a burst of hotBurst, and then hotRate a second.
	slowerPolicies = "hot = 5/s burst 20; churn = 5/10m;"
	fasterPolicies = "hot = 10/s burst 20; churn = 3/5m sliding lockout 1m;"
	hotBurst       = 20
	hotRate        = 10

	secondsPerReload = 5
)

// The soak repeats a cycle, and does each of these things at its second of the cycle.
const (
	killRedisAt     = 10
	restartRedisAt  = 12
	expectRedisAt   = 15
	sampleAt        = 28
	secondsPerCycle = 30
)

func TestSoak(t *testing.T) {
	redis := testserver.Redis(t)
	redisStore := openStore(t, target{kind: kindRedis, addr: redis.Addr}, defaultTimeout)
	memoryStore := ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(soakMaxKeys))

	mux := http.NewServeMux()
	inMemory := &soakSubject{path: "/memory"}
	inMemory.mount(t, mux, memoryStore)
	onRedis := &soakSubject{path: "/redis", failClosed: true}
	onRedis.mount(t, mux, redisStore)
	subjects := []*soakSubject{inMemory, onRedis}
	server := httptest.NewServer(mux)
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), *soakTime)
	defer cancel()
	var wg sync.WaitGroup
	var visits atomic.Int64
	for worker := range soakWorkers {
		subject := subjects[worker%len(subjects)]
		c := newClient(t, "127.0.0.1", server.Listener.Addr().String())
		wg.Go(func() {
			for ctx.Err() == nil {
				subject.visit(t, c, visits.Add(1)%soakClients)
			}
		})
	}

	var heaps, goroutines []int
	restarts := 0
	for second := 1; ctx.Err() == nil; second++ {
		time.Sleep(time.Second)
		policies := slowerPolicies
		if (second/secondsPerReload)%2 == 1 {
			policies = fasterPolicies
		}
		for _, subject := range subjects {
			subject.reload(t, policies)
		}

		switch second % secondsPerCycle {
		case killRedisAt:
			onRedis.hotKey.pause()
			redis.Kill()
		case restartRedisAt:
			redis.Start()
			restarts++
		case expectRedisAt:
			noError(t, onRedis.limiter.Status().Err)
			onRedis.hotKey.resume()
		case sampleAt:
			heaps = append(heaps, liveHeapInKB())
			goroutines = append(goroutines, runtime.NumGoroutine())
		}
	}
	wg.Wait()

	t.Logf("%d requests, %d restarts, %d evictions; admissions checked: %d in memory, %d on Redis",
		2*visits.Load(), restarts, memoryStore.Evictions(), inMemory.hotKey.checked, onRedis.hotKey.checked)
	t.Logf("heap in kB: %v\ngoroutines: %v", heaps, goroutines)

	// The first fifth is left out of the heap's baseline. Lockouts take room of their own, and it is
	// a minute or two before they have filled the capped store. A sample includes what was allocated
	// while the collector ran, so compare the least.
	warm, half := len(heaps)/5, len(heaps)/2
	equal(t, "the heap is flat", slices.Min(heaps[half:]) < slices.Min(heaps[warm:half])*105/100, true)
	equal(t, "goroutines are flat", slices.Max(goroutines[half:]) < slices.Max(goroutines[:half])+10, true)

	equal(t, "keys were evicted", memoryStore.Evictions() > 0, true)
	equal(t, "admissions were checked in memory", inMemory.hotKey.checked > 0, true)
	equal(t, "admissions were checked on Redis", onRedis.hotKey.checked > 0, true)
}

func liveHeapInKB() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc / 1024)
}

// A soakSubject is one limiter under test, with a route for each of its policies.
type soakSubject struct {
	path       string
	failClosed bool
	limiter    *watchedLimiter
	hotKey     rateAudit
}

// mount makes the limiter, with all that could leak attached to it, and adds its routes.
func (s *soakSubject) mount(t *testing.T, mux *http.ServeMux, store ratelimit.Store) {
	s.limiter = newLimiter(t, s.withFailMode(slowerPolicies), store)
	l := s.limiter.PolicyLimiter
	admin.New(l)
	noError(t, promlimit.Register(prometheus.NewRegistry(), l))

	for _, policy := range []string{"hot", "churn"} {
		limitRate := ratelimit.Middleware(l, trustProxies, ratelimit.WithPolicy(policy))
		limitInFlight := ratelimit.MaxInFlight(100)
		mux.Handle(s.path+"/"+policy, limitRate(limitInFlight(http.NotFoundHandler())))
	}
}

// withFailMode takes policies that each end in a semicolon.
func (s *soakSubject) withFailMode(policyText string) string {
	if !s.failClosed {
		return policyText
	}
	return strings.ReplaceAll(policyText, ";", " fail-closed;")
}

func (s *soakSubject) reload(t *testing.T, policyText string) {
	policies, err := ratelimit.ParsePolicies(s.withFailMode(policyText))
	noError(t, err)
	noError(t, s.limiter.SetPolicies(policies))
}

// visit sends two requests: one as the nth of many clients, and one as the hot key.
func (s *soakSubject) visit(t *testing.T, c client, n int64) {
	ip := netip.AddrFrom4([4]byte{198, 18 + byte(n>>16), byte(n >> 8), byte(n)})
	c.do("GET "+s.path+"/churn", xff, ip.String())

	sent := time.Now()
	era := s.hotKey.era.Load()
	r := c.do("GET "+s.path+"/hot", xff, "203.0.113.7")
	if r.status == http.StatusNotFound { // The request reached the handler.
		s.hotKey.record(t, sent, era)
	}
}

// maxAdmissionsKept bounds how far back a rateAudit looks.
const maxAdmissionsKept = 301

// A rateAudit checks that one key is never admitted faster than its policy allows. Each
// admission was decided at some moment between its request and its answer, so the earliest
// request and the latest answer of any run of admissions bound the time that the run took.
type rateAudit struct {
	// era counts the calls of pause and resume, which take turns. It is odd while paused.
	era atomic.Int64

	mu      sync.Mutex
	sent    []time.Time // when each recent admission was requested, in the order of the answers
	checked int
}

// pause stops the checks, because the store is about to go down and lose its memory.
func (a *rateAudit) pause() {
	a.era.Add(1)
}

// resume starts the checks again, with no earlier admission counting.
func (a *rateAudit) resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sent = nil
	a.era.Add(1)
}

// record checks an admission that has just been answered. Its request was sent at the
// given time and in the given era.
func (a *rateAudit) record(t *testing.T, sent time.Time, era int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	paused := era%2 == 1
	if paused || era != a.era.Load() {
		a.sent = nil
		return
	}

	answered := time.Now()
	if len(a.sent) == maxAdmissionsKept {
		a.sent = a.sent[1:]
	}
	a.sent = append(a.sent, sent)
	a.checked++

	earliest := sent
	count := 0
	for _, at := range slices.Backward(a.sent) {
		count++
		if at.Before(earliest) {
			earliest = at
		}
		span := answered.Sub(earliest)
		if float64(count) > hotBurst+hotRate*span.Seconds() {
			t.Errorf("%d admitted in %v", count, span)
			return
		}
	}
}
