package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

// printMemory prints what a million keys cost each limiter, in bytes and in pauses.
func printMemory() {
	fmt.Println()
	fmt.Println("| Memory, at 1M keys | Heap a key, short keys | Heap a key, 200-byte keys | Longest pause by growth |")
	fmt.Println("|---|--:|--:|--:|")

	keys := shuffledKeys(million, 1)
	for _, k := range keyedLimiters {
		pause := medianOf(func() float64 { return longestWhileGrowing(k, keys) })
		shortKeyBytes := heapPerKey(k, "")
		longKeyBytes := heapPerKey(k, strings.Repeat("k", 190))
		fmt.Printf("| %s | %.0f B | %.0f B | %.2f ms |\n", k.name, shortKeyBytes, longKeyBytes, pause)
	}

	sweepPause := medianOf(func() float64 { return longestWhileSweeping(keys) })
	fmt.Printf("\nLongest pause by sweeping 1M keys: %.2f ms\n", sweepPause)
}

func medianOf(measure func() float64) float64 {
	values := make([]float64, *rounds)
	for i := range values {
		values[i] = measure()
	}
	return median(values)
}

// heapPerKey returns the bytes that a limiter keeps for a key of a prefix and an address.
func heapPerKey(k keyedLimiter, prefix string) float64 {
	var r round
	defer r.end()

	before := liveHeap()
	allow := k.setUp(&r, 10)
	for i := range million {
		allow(prefix + ipv4(i))
	}
	after := liveHeap()
	runtime.KeepAlive(allow)
	return (after - before) / million
}

func liveHeap() float64 {
	time.Sleep(10 * time.Millisecond) // This lets a closed peer's goroutine end.
	runtime.GC()
	runtime.GC()
	return float64(memStats().HeapAlloc)
}

// longestWhileGrowing returns the slowest call, in milliseconds, whatever slowed it.
func longestWhileGrowing(k keyedLimiter, keys []string) float64 {
	var r round
	defer r.end()
	runtime.GC()
	allow := k.setUp(&r, 10)

	var longest time.Duration
	for _, key := range keys {
		start := time.Now()
		allow(key)
		longest = max(longest, time.Since(start))
	}
	return milliseconds(longest)
}

// longestWhileSweeping returns the slowest call, in milliseconds, while another goroutine
// sweeps away half the keys.
func longestWhileSweeping(keys []string) float64 {
	store := ratelimit.NewMemoryStore()
	policies := ratelimit.Policies{"brief": ratelimit.PerSecond(1), "default": ratelimit.PerHour(10)}
	l := must(ratelimit.NewLimiter(policies, ratelimit.WithStore(store)))

	// The odd keys will be idle after a second. The even ones stay.
	for i, key := range keys {
		policy := "default"
		if i%2 == 1 {
			policy = "brief"
		}
		must(l.Allow(background, ratelimit.Check{Policy: policy, Key: key}))
	}
	time.Sleep(time.Second)
	runtime.GC()

	// The even keys are called until the sweep has sent its result.
	result := make(chan int, 1)
	go func() { result <- store.Sweep() }()
	var longest time.Duration
	for i := 0; len(result) == 0; i += 2 {
		start := time.Now()
		must(l.Allow(background, ratelimit.Check{Key: keys[i%len(keys)]}))
		longest = max(longest, time.Since(start))
	}

	removed := <-result
	if removed != len(keys)/2 {
		panic(fmt.Sprintf("the sweep removed %d keys, not half", removed))
	}
	return milliseconds(longest)
}

func milliseconds(d time.Duration) float64 {
	return d.Seconds() * 1000
}
