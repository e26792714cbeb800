package ratelimit_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

func TestLimitedClientsOutlastAFlood(t *testing.T) {
	for _, maxKeys := range []int{10, 1000} {
		for name, c := range map[string]struct{ limited, flood Policy }{
			"the same policy":               {ratelimit.PerHour(10), ratelimit.PerHour(10)},
			"a flood that spends more":      {ratelimit.PerHour(2), Policy{Rate: 1, Burst: 100, Cost: 50}},
			"a flood that spends its burst": {ratelimit.PerHour(1), ratelimit.PerHour(1)},
		} {
			inBubble(t, fmt.Sprint(name, ", cap ", maxKeys), func(t *testing.T) {
				l, store := withMemory(t, Policies{"default": c.limited, "flood": c.flood}, ratelimit.WithMaxKeys(maxKeys))
				for range c.limited.Burst + 1 {
					flood(t, l, maxKeys/2, Check{Key: "limited"})
				}
				flood(t, l, 25*maxKeys, Check{Policy: "flood"})
				for i := range maxKeys / 2 {
					equal(t, "a limited client is allowed", peek(t, l, Check{Key: fmt.Sprint("limited", i)}).Allowed, false)
				}
				equal(t, "keys", store.Size(), maxKeys)
				equal(t, "evictions", int(store.Evictions()), 25*maxKeys-maxKeys/2)
				time.Sleep(2 * time.Hour)
				equal(t, "keys once idle", store.Size(), 0)
			})
		}
	}
}

func TestEvictionTakesWhoHasSpentLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := withMemory(t, Policies{"default": ratelimit.PerHour(10)}, ratelimit.WithMaxKeys(100))
		allow(t, l, Check{Key: "heavy", Cost: 5})
		flood(t, l, 2500, Check{})
		noError(t, l.SetPolicies(parse(t, "default = 10/hour; trial = 9/day dry-run cost 9")))
		flood(t, l, 2500, Check{Policy: "trial"})
		equal(t, "remaining", peek(t, l, Check{Key: "heavy"}).Remaining, 5)
	})
}

func TestOldRefusalsDoNotOutrankAKeyWithNothingLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := withMemory(t, Policies{"default": ratelimit.Per(100, day)}, ratelimit.WithMaxKeys(100))
		flood(t, l, 99, Check{Cost: 100})
		flood(t, l, 99, Check{})
		time.Sleep(6 * time.Hour)
		allow(t, l, Check{Key: "empty", Cost: 100})
		flood(t, l, 2500, Check{Key: "new"})
		equal(t, "remaining", peek(t, l, Check{Key: "empty"}).Remaining, 0)
	})
}

// A key that ran out and has since regained a little is still close to its limit.
func TestARecoveringKeyOutranksLargerCountsWithRoomToSpare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := withMemory(t, parse(t, "default = 10/hour; large = 1000/day"), ratelimit.WithMaxKeys(100))
		allow(t, l, Check{Key: "recovering", Cost: 10})
		time.Sleep(12 * time.Minute)
		flood(t, l, 2500, Check{Policy: "large", Cost: 50})
		equal(t, "remaining", peek(t, l, Check{Key: "recovering"}).Remaining, 2)
	})
}

func TestCustomersNearTheirQuotaOutlastAFlood(t *testing.T) {
	const maxKeys = 8192
	const customers = maxKeys * 8 / 10
	for _, floodPolicy := range []string{"100/hour", "2/hour", "100000/day fixed cost 500", "1000/day sliding cost 900"} {
		inBubble(t, floodPolicy, func(t *testing.T) {
			l, _ := withMemory(t, parse(t, "default = 50000/month; flood = "+floodPolicy), ratelimit.WithMaxKeys(maxKeys))
			flood(t, l, maxKeys, Check{Policy: "flood", Key: "before"})
			flood(t, l, customers, Check{Cost: 49_000})
			flood(t, l, 10*maxKeys, Check{Policy: "flood", Key: "after"})

			forgotten := 0
			for i := range customers {
				if peek(t, l, Check{Key: fmt.Sprint(i)}).Remaining != 1000 {
					forgotten++
				}
			}
			if forgotten > customers/1000 {
				t.Errorf("%d of %d customers were forgotten", forgotten, customers)
			}
		})
	}
}

func TestAFloodOfCostlyKeysBuysNoGuesses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := withMemory(t, parse(t, "login = 5/15m; tokens = 100000/day fixed cost 500"), ratelimit.WithMaxKeys(1000))
		guesses := 0
		for round := range 20 {
			guesses += admitted(t, l, 2, Check{Policy: "login"})
			flood(t, l, 2000, Check{Policy: "tokens", Key: fmt.Sprint(round, "-")})
		}
		equal(t, "guesses", guesses, 5)
	})
}

func TestABlockOutlastsAFloodOfRefusedKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := withMemory(t, parse(t, "default = 1/day"), ratelimit.WithMaxKeys(4096))
		noError(t, l.Block(t.Context(), time.Hour, Check{Key: "banned"}))
		for i := range 50_000 {
			admitted(t, l, 2, Check{Key: fmt.Sprint(i)})
		}
		equal(t, "allowed", allow(t, l, Check{Key: "banned"}).Allowed, false)
	})
}
