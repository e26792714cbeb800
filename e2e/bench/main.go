// Bench times this library beside its peers and prints the ratios as Markdown.
// docs/benchmarks.md gives the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	only    = flag.String("run", "", "time only the rows whose \"table: row\" matches this `regexp`")
	rounds  = flag.Int("rounds", 7, "how often each contender is timed")
	profile = flag.String("cpuprofile", "", "time only this library, and write a CPU profile to `file`")
)

// A call makes the ith call of a run on behalf of one caller, and reports whether
// it was allowed.
type call func(i int) (allowed bool)

// A contender sets up a new limiter for each round. It registers its clean-up
// with the round, and returns a function that each caller uses to get its call.
type contender struct {
	name  string
	setUp func(*round) func() call
}

type round struct{ cleanUps []func() }

// Cleanup, Helper and Fatalf let a round own servers, as a test does.
func (r *round) Cleanup(f func())                { r.cleanUps = append(r.cleanUps, f) }
func (*round) Helper()                           {}
func (*round) Fatalf(format string, args ...any) { log.Panicf(format, args...) }

func (r *round) end() {
	for _, f := range slices.Backward(r.cleanUps) {
		f()
	}
}

type row struct {
	name          string
	warmUp, calls int // calls before and during the timing
	callers       int // 0 means 1
	refused       bool
	contenders    []contender // this library, then the peers
}

type table struct {
	name string
	rows func(*round) []row
}

var tables = []table{
	{"Middleware", middlewareRows},
	{"Allow", allowRows},
	{"Features", featureRows},
	{"Methods", methodRows},
	{"Redis", redisRows},
	{"Redis Cluster", clusterRows},
	{"PostgreSQL", postgresRows},
}

func main() {
	flag.Parse()
	selected := regexp.MustCompile(*only)
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	fmt.Printf("%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, t := range tables {
		t.print(selected)
	}
	if selected.MatchString("Memory") {
		printMemory()
	}
}

func (t table) print(selected *regexp.Regexp) {
	var servers round
	defer servers.end()
	heading := fmt.Sprintf("\n| %s | ns | Allocations | Ratio | Peers, ns |\n|---|--:|--:|--:|---|\n", t.name)
	for _, r := range t.rows(&servers) {
		if selected.MatchString(t.name + ": " + r.name) {
			fmt.Println(heading + r.compare())
			heading = ""
		}
	}
}

// compare interleaves the contenders, so that a noisy spell slows them all.
func (r row) compare() string {
	if *profile != "" {
		r.contenders = r.contenders[:1]
	}
	times := make([][]float64, len(r.contenders))
	var allocations float64
	for range *rounds {
		for i, c := range r.contenders {
			ns, allocs := r.time(c)
			if times[i] = append(times[i], ns); i == 0 {
				allocations = allocs
			}
		}
	}
	ours, fastest := median(times[0]), math.Inf(1)
	var peers []string
	for i, c := range r.contenders[1:] {
		ns := median(times[i+1])
		fastest = min(fastest, ns)
		peers = append(peers, fmt.Sprintf("%s %.0f", c.name, ns))
	}
	ratio := ""
	if peers != nil {
		ratio = fmt.Sprintf("%.2fx", fastest/ours)
	}
	return fmt.Sprintf("| %s | %.0f | %.0f | %s | %s |", r.name, ours, allocations, ratio, strings.Join(peers, ", "))
}

// time returns the wall time and allocations of a call, and stops the program
// unless every timed call took the path that the row names.
func (r row) time(c contender) (ns, allocations float64) {
	var thisRound round
	defer thisRound.end()
	newCall := c.setUp(&thisRound)
	calls := make([]call, max(1, r.callers))
	for i := range calls {
		calls[i] = newCall()
	}
	run := func(first, n int) (allowed int) {
		var total atomic.Int64
		var wg sync.WaitGroup
		for caller, call := range calls {
			wg.Go(func() {
				var mine int64
				for i, end := first+n*caller/len(calls), first+n*(caller+1)/len(calls); i < end; i++ {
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
	run(0, r.warmUp)
	runtime.GC()
	before, start := memStats(), time.Now()
	allowed := run(r.warmUp, r.calls)
	elapsed := time.Since(start)
	if r.refused && allowed != 0 || !r.refused && allowed != r.calls {
		log.Panicf("%s, %s: %d of %d calls were allowed", r.name, c.name, allowed, r.calls)
	}
	return float64(elapsed) / float64(r.calls), float64(memStats().Mallocs-before.Mallocs) / float64(r.calls)
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
