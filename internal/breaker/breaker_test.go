package breaker

import (
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var errDown = errors.New("down")

// A fakeStore has a shard for each last character of a key.
type fakeStore struct {
	mu     sync.Mutex
	down   string // the shards that fail
	probed []string
}

func shardOf(key string) string { return key[len(key)-1:] }

func (s *fakeStore) probe(key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.probed = append(s.probed, key)
	if strings.Contains(s.down, shardOf(key)) {
		return errDown
	}
	return nil
}

func (s *fakeStore) probedKeys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.probed)))
}

func (s *fakeStore) breakers() *Set {
	return NewSet(Config{Sentinel: errors.New("unavailable"), ShardOf: shardOf, Probe: s.probe, Logger: slog.Default})
}

func TestOnlyTheLatestKeysAreProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store fakeStore
		set := store.breakers()
		var failed []string
		for i := range 1000 {
			key := strconv.Itoa(1000+i) + "a"
			failed = append(failed, key)
			set.Failed(set.Begin(), errDown, []string{key, key})
		}
		time.Sleep(time.Second)

		if got, want := store.probedKeys(), failed[len(failed)-64:]; !slices.Equal(got, want) {
			t.Errorf("probed %v, want %v", got, want)
		}
		if err := set.AnyOutage(); err != nil {
			t.Errorf("still open: %v", err)
		}
	})
}

func TestALongKeyIsProbedThroughAShortOneOnItsShard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var store fakeStore
		set := store.breakers()
		for range failuresToOpen {
			set.Failed(set.Begin(), errDown, []string{strings.Repeat("7", 1<<20)})
		}
		time.Sleep(time.Second)
		runtime.KeepAlive(set)
		if got := store.probedKeys(); !slices.Equal(got, []string{"probe-7"}) {
			t.Errorf("probed %.20q", got)
		}
	})
}

func TestACallOverTwoShardsOpensOnlyTheOneThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := fakeStore{down: "b"}
		set := store.breakers()
		for range failuresToOpen {
			set.Failed(set.Begin(), errDown, []string{"user-a", "tenant-b"})
			synctest.Wait()
		}
		if a, b := set.Outage("a"), set.Outage("b"); a != nil || b == nil {
			t.Errorf("the outages are %v and %v", a, b)
		}
	})
}

func TestAShardThatHasGoneIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := new(fakeStore).breakers()
		set.Failed(set.Begin(), errDown, []string{"a"})
		time.Sleep(2 * idleShardMemory)
		set.Succeeded("b")
		if set.troubled.Load() {
			t.Error("calls still take the lock")
		}
	})
}
