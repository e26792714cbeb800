package main

import (
	"cmp"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A row is one workload, and the limiters that are timed on it.
type row struct {
	name       string
	warmUp     int         // calls before the timing
	calls      int         // calls during the timing, shared among the callers
	callers    int         // goroutines; 0 means 1
	refused    bool        // whether every timed call must be refused; otherwise none may be
	contenders []contender // this library, then the peers
	// clock, if set, takes the place of wall time.
	clock func() time.Duration
}

// A contender is one limiter in a row.
type contender struct {
	name string
	// setUp makes a new limiter for a round, and registers its clean-up with the round.
	// Each caller then uses newCall once, to get a call of its own.
	setUp func(*round) (newCall func() call)
}

// A call makes the ith call of a run on behalf of one caller, and reports whether
// it was allowed.
type call func(i int) (allowed bool)

// A round owns what must be cleaned up after one timing. It is a testserver.T, so it can
// own servers as a test does.
type round struct {
	cleanUps []func()
}

func (r *round) Cleanup(f func())                { r.cleanUps = append(r.cleanUps, f) }
func (*round) Helper()                           {}
func (*round) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func (r *round) end() {
	for _, f := range slices.Backward(r.cleanUps) {
		f()
	}
}

// compare times the contenders and returns the row as Markdown. They take turns, so
// that a noisy spell slows them all.
func (r row) compare() string {
	if *profile != "" {
		r.contenders = r.contenders[:1]
	}

	times := make([][]float64, len(r.contenders))
	var ourAllocations float64
	for range *rounds {
		for i, c := range r.contenders {
			ns, allocations := r.time(c)
			times[i] = append(times[i], ns)
			if i == 0 {
				ourAllocations = allocations
			}
		}
	}

	ourTime := median(times[0])
	var peers []string
	for i := 1; i < len(r.contenders); i++ {
		peers = append(peers, fmt.Sprintf("%s %.0f", r.contenders[i].name, median(times[i])))
	}

	ratio := ""
	if len(peers) > 0 {
		fastestPeer := slices.MinFunc(times[1:], func(a, b []float64) int { return cmp.Compare(median(a), median(b)) })
		ratio = describeRatio(times[0], fastestPeer)
	}
	return fmt.Sprintf("| %s | %.0f | %.0f | %s | %s |", r.name, ourTime, ourAllocations, ratio, strings.Join(peers, ", "))
}

// describeRatio returns the ratio of the medians, and the least and the most of any one round.
func describeRatio(ours, theirs []float64) string {
	byRound := make([]float64, len(ours))
	for i := range ours {
		byRound[i] = theirs[i] / ours[i]
	}
	return fmt.Sprintf("%.2fx (%.1f-%.1f)", median(theirs)/median(ours), slices.Min(byRound), slices.Max(byRound))
}

// time returns the time and allocations of a call, and stops the program
// unless every timed call took the path that the row names.
func (r row) time(c contender) (ns, allocations float64) {
	var thisRound round
	defer thisRound.end()
	newCall := c.setUp(&thisRound)
	callers := make([]call, max(1, r.callers))
	for i := range callers {
		callers[i] = newCall()
	}

	run(callers, 0, r.warmUp)
	runtime.GC()

	mallocsBefore := memStats().Mallocs
	start := r.readClock()
	allowed := run(callers, r.warmUp, r.calls)
	elapsed := r.readClock() - start
	mallocs := memStats().Mallocs - mallocsBefore

	wantAllowed := r.calls
	if r.refused {
		wantAllowed = 0
	}
	if allowed != wantAllowed {
		log.Panicf("%s, %s: %d of %d calls were allowed", r.name, c.name, allowed, r.calls)
	}
	return float64(elapsed) / float64(r.calls), float64(mallocs) / float64(r.calls)
}

var programStart = time.Now()

func (r row) readClock() time.Duration {
	if r.clock != nil {
		return r.clock()
	}
	return time.Since(programStart)
}

// run makes n calls, numbered from first. Each caller makes an equal share of them on a
// goroutine of its own.
func run(callers []call, first, n int) (allowed int) {
	var total atomic.Int64
	var wg sync.WaitGroup
	for index, call := range callers {
		wg.Go(func() {
			begin := first + n*index/len(callers)
			end := first + n*(index+1)/len(callers)
			var mine int64 // counted apart, so that the callers don't contend for total
			for i := begin; i < end; i++ {
				if call(i) {
					mine++
				}
			}
			total.Add(mine)
		})
	}
	wg.Wait()
	return int(total.Load())
}

func memStats() runtime.MemStats {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[len(sorted)/2]
}
