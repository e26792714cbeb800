package memory

import (
	"math"
	"math/bits"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/table"
)

// A state doesn't record its limit, so the table keeps a rough one as the entry's mark,
// like a tiny floating-point number. A dry run has the mark 0.
//
//	     9      8                  3 2                       0
//	+---------+---------------------+-------------------------+
//	| refused | the limit's length  | its bits after the first |
//	+---------+---------------------+-------------------------+
const (
	precisionBits = 3

	markDryRun  table.Mark = 0
	markRefused table.Mark = 1 << 9
)

func markOf(rule *driver.Rule) table.Mark {
	if rule.DryRun {
		return markDryRun
	}
	length := bits.Len64(uint64(rule.Limit))
	leading := rule.Limit << (precisionBits + 1) >> length
	return table.Mark(length<<precisionBits) | table.Mark(leading)&(1<<precisionBits-1)
}

// roughLimit returns the limit in a mark. It is at most a ninth too low.
func roughLimit(mark table.Mark) int64 {
	length := (mark &^ markRefused) >> precisionBits
	leading := 1<<precisionBits | int64(mark)&(1<<precisionBits-1)
	return leading << length >> (precisionBits + 1)
}

// A worth ranks what would be lost by forgetting a state. From 0 to 1, it is the share of
// its limit that the key has spent.
type worth float64

const (
	worthNothing   worth = 0
	worthDryRun    worth = math.SmallestNonzeroFloat64
	worthLittle    worth = 1.0 / 64
	worthMuch      worth = 1.0 / 4
	worthExhausted worth = 1
	worthLocked    worth = 2
	// worthRefused is added for an exhausted or locked key that has tried again since.
	worthRefused worth = 2
	// worthBlocked is above all that a client can bring about by itself.
	worthBlocked worth = 5
)

func worthOf(state meter.State, mark table.Mark, now int64) worth {
	used := state.Advance(now)
	locked := state.LockedUntil > now
	if used == 0 && !locked {
		return worthNothing
	}
	if mark == markDryRun {
		return worthDryRun
	}
	if state.IsBlocked(now) {
		return worthBlocked
	}

	w := min(worth(used)/worth(roughLimit(mark)), worthExhausted)
	if locked {
		w = worthLocked
	}
	// A refusal stops counting as the key recovers, or old ones would crowd out new ones.
	if w >= worthExhausted && mark&markRefused != 0 {
		w += worthRefused
	}
	return w
}

const (
	usualSample = 8
	// The search goes on up to largestSample while only valuable keys turn up.
	largestSample = 256
)

// makeRoom counts the new key of an op, and evicts another if that passes the cap.
func (s *Store) makeRoom(shard *shard, id ID, op *driver.Op) {
	keys := s.keys.Add(1)
	if keys <= s.maxKeys || shard.table.Len() == 0 {
		return
	}
	// In a flood, the keys to replace are the flood's own. So a key that is worth no more
	// than the new one will do, unless that is much.
	newcomer := worthOf(*stateOf(op), markOf(op.Rule), op.Now)
	acceptable := min(max(newcomer, worthLittle), worthMuch)
	victim, lost := chooseVictim(&shard.table, id, acceptable, op.Now)
	shard.table.Delete(victim)
	s.keys.Add(-1)
	if lost > worthNothing {
		s.evictions.Add(1)
	}
}

// chooseVictim returns the neighbour of id that has the least to lose. It looks further
// until it has seen one that is worth no more than acceptable. IDs are seeded hashes, so
// neighbours are a random sample, and one that is in the processor's cache.
func chooseVictim(t *table.Table, id ID, acceptable worth, now int64) (victim int, least worth) {
	least = math.MaxFloat64
	var state meter.State
	slot := t.Near(uint64(id))
	for sampled := 1; sampled <= min(t.Len(), largestSample); sampled++ {
		mark := t.LoadSlot(slot, &state)
		if w := worthOf(state, mark, now); w < least {
			victim = slot
			least = w
		}
		if least == worthNothing || sampled >= usualSample && least <= acceptable {
			break
		}
		slot = t.Next(slot)
	}
	return victim, least
}
