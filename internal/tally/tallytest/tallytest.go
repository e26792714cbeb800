// Package tallytest gives both metrics modules the same traffic to report.
package tallytest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// A flakyStore takes a millisecond, and fails for the key "down".
type flakyStore struct{ *ratelimit.MemoryStore }

func (s flakyStore) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if time.Sleep(time.Millisecond); ops[0].Key == "down" {
		return errors.New("down")
	}
	return s.MemoryStore.Do(ctx, action, ops)
}

// Limiters returns one limiter on a shared store and one in memory, and the traffic
// for them, which must run in a synctest bubble.
func Limiters(t *testing.T) (shared, memory *ratelimit.PolicyLimiter, traffic func()) {
	policies, err := ratelimit.ParsePolicies("api = 2/day; api.pro = 9/day; trial = 1/day dry-run")
	shared, err2 := ratelimit.NewLimiter(policies, ratelimit.WithStore(flakyStore{ratelimit.NewMemoryStore()}))
	memory, err3 := ratelimit.NewLimiter(ratelimit.Policies{"default": ratelimit.PerHour(9)}, ratelimit.WithStore(ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(3))))
	if err := errors.Join(err, err2, err3); err != nil {
		t.Fatal(err)
	}
	return shared, memory, func() {
		for i := range 5 {
			junk := fmt.Sprint("s3cret\xff", i)
			_, _ = shared.Allow(t.Context(), ratelimit.Check{Policy: "api", Plan: junk, Key: "s3cret"}, ratelimit.Check{Policy: "trial"})
			_, _ = shared.Allow(t.Context(), ratelimit.Check{Policy: junk})
			_, _ = memory.Allow(t.Context(), ratelimit.Check{Key: junk})
		}
		for range 4 {
			_, _ = shared.Allow(t.Context(), ratelimit.Check{Policy: "api", Key: "down"})
		}
	}
}
