// Package breaker tells a server that is down from one that lost a call, and keeps
// requests from waiting for it until it is back. Each shard of a store has its own
// breaker, so the others stay in use.
package breaker

import (
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/redact"
)

const (
	// A shard that has had no calls for this long, while others have, has probably gone.
	idleShardMemory = time.Minute

	longestProbeKey = 256
	maxStandInTries = 1 << 14
)

// Config is what a [Set] needs to know of its store.
type Config struct {
	// Sentinel is wrapped by every outage.
	Sentinel error
	// ShardOf names the shard of a key. It is nil if the store has only one.
	ShardOf func(key string) string
	// Probe returns an error if the shard that holds the key is down.
	Probe func(key string) error
	// Logger returns where the start and the end of an outage are logged.
	Logger func() *slog.Logger
}

// A Set is the breakers of one store. It is safe for concurrent use.
type Set struct {
	config Config

	failures atomic.Uint64 // how many have been counted, on all shards
	troubled atomic.Bool   // there are breakers; while there are none, no call takes the lock

	mu       sync.Mutex
	breakers map[string]*breaker
	suspects map[string]bool // shards that are being probed to see if they failed a call
}

// NewSet returns a set in which every shard is in use.
func NewSet(config Config) *Set {
	if config.ShardOf == nil {
		config.ShardOf = func(string) string { return "" }
	}
	return &Set{config: config, breakers: map[string]*breaker{}, suspects: map[string]bool{}}
}

// Outage returns why the shard of a key is being left alone, or nil if it is in use.
func (s *Set) Outage(key string) error {
	if !s.troubled.Load() {
		return nil
	}
	shard := s.config.ShardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if b := s.breakers[shard]; b != nil {
		return b.outage
	}
	return nil
}

// AnyOutage returns the outage of the first shard that has one, or nil.
func (s *Set) AnyOutage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, shard := range slices.Sorted(maps.Keys(s.breakers)) {
		if outage := s.breakers[shard].outage; outage != nil {
			return outage
		}
	}
	return nil
}

// An Attempt marks the start of a call to the store.
type Attempt uint64

// Begin starts an attempt.
func (s *Set) Begin() Attempt { return Attempt(s.failures.Load()) }

// Succeeded records that the store answered about a key.
func (s *Set) Succeeded(key string) {
	if !s.troubled.Load() {
		return
	}
	shard := s.config.ShardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.breakers {
		memory := idleShardMemory
		if b.shard == shard {
			memory = failureMemory
		}
		if b.outage == nil && time.Since(b.lastFailure) > memory {
			s.remove(b)
		}
	}
}

// remove needs the lock to be held.
func (s *Set) remove(b *breaker) {
	delete(s.breakers, b.shard)
	s.troubled.Store(len(s.breakers) > 0)
}

// Failed records that the store gave no answer to a call on some keys.
func (s *Set) Failed(attempt Attempt, err error, keys []string) {
	probeKeys := map[string][]string{}
	for _, key := range keys {
		shard := s.config.ShardOf(key)
		probeKeys[shard] = append(probeKeys[shard], s.probeKeyFor(key, shard))
	}

	for shard, ofShard := range probeKeys {
		if len(probeKeys) == 1 {
			s.countFailure(attempt, shard, ofShard, err, keys)
		} else {
			s.investigate(shard, ofShard[0]) // The error doesn't say which shard failed.
		}
	}
}

// probeKeyFor returns a short key on the same shard. A long one would be kept for the whole
// outage, and might by its length make every probe fail.
func (s *Set) probeKeyFor(key, shard string) string {
	if len(key) <= longestProbeKey {
		return strings.Clone(key)
	}
	var standIn string
	for i := range maxStandInTries {
		standIn = "probe-" + strconv.Itoa(i)
		if s.config.ShardOf(standIn) == shard {
			break
		}
	}
	return standIn
}

func (s *Set) countFailure(attempt Attempt, shard string, probeKeys []string, err error, keys []string) {
	s.mu.Lock()
	b := s.breakers[shard]
	if b == nil {
		b = &breaker{set: s, shard: shard}
		s.breakers[shard] = b
		s.troubled.Store(true)
	}
	for _, key := range probeKeys {
		b.addProbeKey(key)
	}
	opened := b.countFailure(attempt, err, keys)
	s.mu.Unlock()

	if opened {
		s.loggerFor(shard).Error("ratelimit: the store is down; until it is back, each policy's OnStoreError decides",
			"error", redact.Error(err, keys))
	}
}

// investigate probes a shard in the background, and counts a failure if that fails.
func (s *Set) investigate(shard, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.suspects[shard] {
		return
	}
	s.suspects[shard] = true

	go func() {
		attempt := s.Begin()
		if err := s.config.Probe(key); err != nil {
			s.countFailure(attempt, shard, []string{key}, err, []string{key})
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.suspects, shard)
	}()
}

func (s *Set) loggerFor(shard string) *slog.Logger {
	if shard == "" {
		return s.config.Logger()
	}
	return s.config.Logger().With("shard", shard)
}
