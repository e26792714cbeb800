package table

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/ratelimit/ratelimit/internal/meter"
)

func TestBehavesAsAMap(t *testing.T) {
	for name, spread := range map[string]uint{"even": 0, "crowded at the end": 20} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			hashes := make([]uint64, 500)
			for i := range hashes {
				hashes[i] = random.Uint64() >> spread
			}
			hashes[0], hashes[1] = 0, math.MaxUint64

			var table Table
			model := map[uint64]meter.State{}
			for now := range int64(20_000) {
				hash := hashes[random.IntN(len(hashes))]
				var got meter.State
				slot := table.Load(hash, &got)
				if got != model[hash] || table.Len() != len(model) {
					t.Fatalf("step %d: got %+v among %d, want %+v among %d", now, got, table.Len(), model[hash], len(model))
				}
				switch {
				case now%2000 == 0:
					table.DeleteExpired(now, 0)
					for hash, state := range model {
						if state.Expires() <= now {
							delete(model, hash)
						}
					}
				case slot < 0 || random.IntN(4) > 0:
					if slot < 0 {
						slot = table.Insert(hash)
					}
					state := meter.State{Time: now + random.Int64N(1000), Shape: uint64(meter.Fixed) << 62, Counts: 1, LockedUntil: now * random.Int64N(3)}
					table.Save(slot, &state, Mark(random.IntN(3)))
					model[hash] = state
				default:
					table.Delete(slot)
					delete(model, hash)
				}
			}
		})
	}
}
