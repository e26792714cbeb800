package tally

import (
	"fmt"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestRemovedPoliciesAreForgottenThoughNobodyLooks(t *testing.T) {
	counts := ByPolicy[Counts]{Limiter: ratelimit.InMemory(ratelimit.PerHour(1))}
	for i := range 1000 {
		if err := counts.Limiter.SetPolicies(ratelimit.Policies{"kept": ratelimit.PerHour(1), fmt.Sprint(i): ratelimit.PerHour(1)}); err != nil {
			t.Fatal(err)
		}
		counts.Of("kept").Degraded.Add(1)
		counts.Of(fmt.Sprint(i))
	}
	held := 0
	for range counts.values.Range {
		held++
	}
	if kept := counts.Of("kept").Degraded.Load(); held > 5 || kept != 1000 {
		t.Errorf("%d policies are held, and the one that stayed counted %d", held, kept)
	}
}
