package redisstore_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/calendar"
	"github.com/ratelimit/ratelimit/internal/meter"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

// spread returns a number from 1 to most, with each order of magnitude equally likely.
func spread(random *rand.Rand, most float64) int64 {
	return int64(math.Pow(most, random.Float64()))
}

func randomAlgorithm(random *rand.Rand) driver.Algorithm {
	algorithms := []driver.Algorithm{
		driver.Bucket, driver.Bucket, driver.Fixed, driver.Sliding, driver.Sliding, driver.Monthly,
		driver.OnCalendar, driver.OnCalendar, driver.FirstRequest,
	}
	return algorithms[random.IntN(len(algorithms))]
}

func randomRule(random *rand.Rand, algorithm driver.Algorithm) *driver.Rule {
	r := driver.Rule{Name: "p", Algorithm: algorithm, Limit: spread(random, meter.MaxSlidingLimit), Cost: 1}
	r.Lockout = time.Duration(random.Int64N(2)*spread(random, 1e12)) * time.Microsecond // none, half of the time
	switch algorithm {
	case driver.Bucket:
		r.Limit = spread(random, meter.MaxLimit)
		r.Tokens, r.Period = meter.Fraction(float64(r.Limit) / 3e9 * float64(spread(random, 2e9)))
	case driver.Fixed, driver.Sliding, driver.FirstRequest:
		r.Period = time.Duration(spread(random, 1e14)) * time.Microsecond
	case driver.OnCalendar:
		c := randomCalendar(random)
		r.Calendar = (*driver.Calendar)(c)
		r.Tokens = meter.CalendarTag(c.Hash())
		r.Period = c.Longest()
	}
	r.Uncounted = random.IntN(12) == 0
	return &r
}

var lordHowe = must(time.LoadLocation("Australia/Lord_Howe"))

func randomCalendar(random *rand.Rand) *calendar.Calendar {
	c := &calendar.Calendar{Zone: lordHowe}
	switch random.IntN(3) {
	case 0:
		c.Months = int(spread(random, 120))
	case 1:
		c.Period = 24 * time.Hour >> random.IntN(13)
	default:
		c.Period = time.Duration(spread(random, 1e14)) * time.Microsecond
		c.HasStart = true
		c.StartMicros = spread(random, 1e17) - spread(random, 1e16)
	}
	return c
}

// The suite's numbers are small. This holds the script's doubles to Go's integers at
// the bounds, in batches, and on a clock that also steps back.
func TestTheScriptStoresWhatGoComputes(t *testing.T) {
	client := newClient(t, testserver.Redis(t).Addr)
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 7))
		now := time.Unix(1_800_000_000, 0)
		clock := redisstore.WithClock(func() time.Time { return now })
		var (
			rule   *driver.Rule
			state  driver.State // what the server should hold
			charge driver.Op    // the last Take, until it is corrected
		)
		for step := range 150 {
			// A new store remembers no refusal, so each call runs the script.
			store := redisstore.New(client, fmt.Sprint(seed), patient, clock)
			if step%3 == 0 {
				rule = randomRule(random, randomAlgorithm(random))
			}
			now = now.Add(time.Duration(spread(random, 1e13)-spread(random, 1e9)) * time.Microsecond)

			// Make one call, in Go and on the server.
			action := driver.Take
			ops := []driver.Op{{Rule: rule, Cost: 1 + random.Int64N(rule.Limit)}}
			if charge.Fits && random.IntN(3) == 0 {
				action = driver.Adjust
				ops[0] = charge.Correction(spread(random, 1e15) - 1)
				if random.IntN(4) == 0 {
					ops[0].LockUntil = now.Add(time.Duration(spread(random, 1e12)-1e6) * time.Microsecond).UnixNano()
				}
				charge = driver.Op{}
			} else if random.IntN(10) == 0 {
				action = driver.Adjust
				ops[0].Cost = spread(random, meter.MaxLimit)
			} else if random.IntN(15) == 0 {
				action = driver.Block
				ops[0].BlockFor = time.Duration(spread(random, 1e13)) * time.Microsecond
			}
			want := []driver.Op{ops[0]}
			want[0].State = state
			driver.Apply(action, want, now.UnixNano())
			if err := store.Do(t.Context(), action, ops); err != nil || ops[0].Fits != want[0].Fits {
				t.Fatalf("seed %d, step %d: %v: got %+v, want %+v", seed, step, err, ops[0], want[0])
			}
			if action == driver.Take && !rule.Uncounted {
				charge = ops[0]
			}
			if want[0].Changed {
				state = want[0].State
				if state.Expires() <= now.UnixNano() {
					state = driver.State{}
				}
			}

			var wantStored []byte
			if state != (driver.State{}) {
				wantStored = must(state.MarshalBinary())
			}
			key := fmt.Sprintf("%d:{%s}:p", seed, storefixture.Digest(fmt.Sprint(seed, "\x00")))
			if stored := client.Get(t.Context(), key).Val(); stored != string(wantStored) {
				t.Fatalf("seed %d, step %d: %v stored %x, want %x under %+v", seed, step, action, stored, wantStored, *rule)
			}
		}
	}
}
