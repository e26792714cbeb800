//go:build soak

package e2e

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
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
	soakCap = 10_000
	// Reloads alternate between these, so a hot key may get 20 and then 10 a second.
	slower, faster    = "hot = 5/s burst 20; churn = 5/10m", "hot = 10/s burst 20; churn = 3/5m sliding lockout 1m"
	hotBurst, hotRate = 20, 10
)

// A bound follows one hot key's admissions. They were decided at some moment between
// a request's start and its answer, so any two of them bound the count in between.
type bound struct {
	mu       sync.Mutex
	admitted [][2]time.Time
	checked  int
}

func (b *bound) admit(t *testing.T, start time.Time, era int64, eraNow *atomic.Int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if era%2 == 1 || era != eraNow.Load() { // Redis was down, or has lost its memory
		b.admitted = nil
		return
	}
	end := time.Now()
	b.admitted = append(b.admitted[max(0, len(b.admitted)-300):], [2]time.Time{start, end})
	b.checked++
	for i, earlier := range slices.Backward(b.admitted) {
		if earlier[0].Before(start) {
			start = earlier[0]
		}
		if count := len(b.admitted) - i; float64(count) > hotBurst+hotRate*end.Sub(start).Seconds() {
			t.Errorf("%d admitted in %v", count, end.Sub(start))
			return
		}
	}
}

func TestSoak(t *testing.T) {
	redis, memory := testserver.Redis(t), ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(soakCap))
	limiters := map[string]*watchedLimiter{
		"memory": newLimiter(t, slower, memory),
		"redis":  newLimiter(t, strings.ReplaceAll(slower+";", ";", " fail-closed;"), openStore(t, "redis "+redis.Addr, defaultTimeout)),
	}
	mux := http.NewServeMux()
	for name, l := range limiters {
		admin.New(l.PolicyLimiter)
		noError(t, promlimit.Register(prometheus.NewRegistry(), l.PolicyLimiter))
		for _, policy := range []string{"hot", "churn"} {
			limit := ratelimit.Middleware(l.PolicyLimiter, trustProxies, ratelimit.WithPolicy(policy))
			mux.Handle("/"+name+"/"+policy, limit(ratelimit.MaxInFlight(100)(http.NotFoundHandler())))
		}
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	ctx, cancel := context.WithTimeout(t.Context(), *soakTime)
	defer cancel()
	var wg sync.WaitGroup
	var requests atomic.Int64
	eras := map[string]*atomic.Int64{"memory": {}, "redis": {}} // odd while the store is down
	bounds := map[string]*bound{"memory": {}, "redis": {}}
	for worker := range 8 {
		name, c := []string{"memory", "redis"}[worker%2], newClient(t, "127.0.0.1", server.Listener.Addr().String())
		wg.Go(func() {
			for ctx.Err() == nil {
				n := requests.Add(2) / 2 % (10 * soakCap)
				c.do("GET /"+name+"/churn", xff, fmt.Sprintf("198.%d.%d.%d", 18+n>>16, n>>8&255, n&255))
				start, era := time.Now(), eras[name].Load()
				if c.do("GET /"+name+"/hot", xff, "203.0.113.7").status == http.StatusNotFound {
					bounds[name].admit(t, start, era, eras[name])
				}
			}
		})
	}

	var heaps, goroutines []int
	var restarts int
	for second := 1; ctx.Err() == nil; second++ {
		time.Sleep(time.Second)
		for name, l := range limiters {
			text := strings.ReplaceAll([]string{slower, faster}[second/5%2]+";", ";", map[string]string{"memory": ";", "redis": " fail-closed;"}[name])
			policies, err := ratelimit.ParsePolicies(text)
			noError(t, err)
			noError(t, l.SetPolicies(policies))
		}
		switch second % 30 {
		case 10:
			eras["redis"].Add(1)
			redis.Kill()
		case 12:
			redis.Start()
			restarts++
		case 15:
			noError(t, limiters["redis"].Status().Err)
			bounds["redis"].admit(t, time.Now(), 1, eras["redis"])
			eras["redis"].Add(1)
		case 28:
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps, goroutines = append(heaps, int(stats.HeapAlloc>>10)), append(goroutines, runtime.NumGoroutine())
		}
	}
	wg.Wait()

	t.Logf("%d requests, %d restarts, %d evictions; admissions checked: %d in memory, %d on Redis",
		requests.Load(), restarts, memory.Evictions(), bounds["memory"].checked, bounds["redis"].checked)
	t.Logf("heap in kB: %v\ngoroutines: %v", heaps, goroutines)
	half := len(heaps) / 2
	// A sample includes what was allocated while the collector ran, so compare the least.
	equal(t, "the heap is flat", slices.Min(heaps[half:]) < slices.Min(heaps[:half])*11/10, true)
	equal(t, "goroutines are flat", slices.Max(goroutines[half:]) < slices.Max(goroutines[:half])+10, true)
	equal(t, "there was something to see", memory.Evictions() > 0 && min(bounds["memory"].checked, bounds["redis"].checked) > 0, true)
}
