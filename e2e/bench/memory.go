package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

func printMemory() {
	fmt.Print("\n| Memory, at 1M keys | Heap a key, short keys | Heap a key, 200-byte keys | Longest pause by growth |\n|---|--:|--:|--:|\n")
	keys := shuffledKeys(million, 1)
	for _, k := range keyedLimiters {
		pause := medianOf(func() float64 { return longestWhileGrowing(k, keys) })
		fmt.Printf("| %s | %.0f B | %.0f B | %.2f ms |\n", k.name, heapPerKey(k, ""), heapPerKey(k, strings.Repeat("k", 190)), pause)
	}
	fmt.Printf("\nLongest pause by sweeping 1M keys: %.2f ms\n", medianOf(func() float64 { return longestWhileSweeping(keys) }))
}

func medianOf(measure func() float64) float64 {
	values := make([]float64, *rounds)
	for i := range values {
		values[i] = measure()
	}
	return median(values)
}

func heapPerKey(k keyed, prefix string) float64 {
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
	time.Sleep(10 * time.Millisecond) // lets a closed peer's goroutine end
	runtime.GC()
	runtime.GC()
	return float64(memStats().HeapAlloc)
}

// longestWhileGrowing returns the slowest call, in milliseconds, whatever slowed it.
func longestWhileGrowing(k keyed, keys []string) float64 {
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
	return longest.Seconds() * 1000
}

// longestWhileSweeping calls on while another goroutine sweeps away half the keys.
func longestWhileSweeping(keys []string) float64 {
	store := ratelimit.NewMemoryStore()
	l := must(ratelimit.NewLimiter(ratelimit.Policies{"brief": ratelimit.PerSecond(1), "default": ratelimit.PerHour(10)}, ratelimit.WithStore(store)))
	for i, key := range keys {
		must(l.Allow(background, ratelimit.Check{Policy: []string{"default", "brief"}[i%2], Key: key}))
	}
	time.Sleep(time.Second)
	runtime.GC()
	removed := make(chan int, 1)
	go func() { removed <- store.Sweep() }()
	var longest time.Duration
	for i := 0; len(removed) == 0; i += 2 {
		start := time.Now()
		must(l.Allow(background, ratelimit.Check{Key: keys[i%len(keys)]}))
		longest = max(longest, time.Since(start))
	}
	if n := <-removed; n != len(keys)/2 {
		panic(fmt.Sprintf("the sweep removed %d keys, not half", n))
	}
	return longest.Seconds() * 1000
}
