package memory

import (
	"math"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/outcome"
	"github.com/ratelimit/ratelimit/internal/table"
)

// A tier is how a key stood at its last request. The table keeps it as the entry's
// mark. These are in order, from the first to be evicted to the last.
const (
	tierDryRun table.Mark = iota
	tierHasTokens
	tierExhausted
	tierRefused
)

const (
	usualSample = 8
	// The search goes on up to largestSample while only limited keys turn up.
	largestSample = 128

	// tierWeight outweighs any count of tokens.
	tierWeight = 1 << 56
	// limitedWorth is the least worth of a key that has no tokens left.
	limitedWorth = int64(tierExhausted) * tierWeight
)

func tierOf(op *driver.Op) table.Mark {
	switch {
	case op.Rule.DryRun:
		return tierDryRun
	case outcome.Remaining(op) < max(op.Cost, op.Rule.Cost):
		return tierExhausted
	default:
		return tierHasTokens
	}
}

// makeRoom counts a new key, and evicts another if that passes the cap.
func (s *Store) makeRoom(shard *shard, id ID, now int64) {
	keys := s.keys.Add(1)
	if keys <= s.maxKeys || shard.table.Len() == 0 {
		return
	}
	victim, worth := chooseVictim(&shard.table, id, now)
	shard.table.Delete(victim)
	s.keys.Add(-1)
	if worth > 0 {
		s.evictions.Add(1)
	}
}

// chooseVictim returns the neighbour of id that has the least to lose. IDs are seeded
// hashes, so neighbours are a random sample, and one that is in the processor's cache.
func chooseVictim(t *table.Table, id ID, now int64) (victim int, least int64) {
	least = math.MaxInt64
	var state meter.State
	slot := t.Near(uint64(id))
	for sampled := 1; sampled <= min(t.Len(), largestSample); sampled++ {
		tier := t.LoadSlot(slot, &state)
		if worth := worthOf(&state, tier, now); worth < least {
			victim = slot
			least = worth
		}
		if least == 0 || sampled >= usualSample && least < limitedWorth {
			break
		}
		slot = t.Next(slot)
	}
	return victim, least
}

// worthOf ranks what would be lost by forgetting a state. It is 0 if nothing would.
func worthOf(state *meter.State, tier table.Mark, now int64) int64 {
	used := state.Advance(now)
	if tier == tierDryRun {
		return min(used, 1)
	}

	// Doubling puts one real token above any dry run.
	worth := 2 * used
	if tier == tierHasTokens {
		return worth
	}

	// A tier fades as the key recovers, or old refusals would crowd out new ones.
	limit := state.LimitIfExhausted()
	stillLimited := state.LockedUntil > now || used > 0 && used >= limit
	switch {
	case stillLimited:
		return worth + int64(tier)*tierWeight
	case used > limit/2:
		return worth + tierWeight
	default:
		return worth
	}
}
