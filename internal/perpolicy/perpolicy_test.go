package perpolicy

import (
	"strconv"
	"testing"

	"github.com/ratelimit/ratelimit"
)

func TestRemovedPoliciesAreForgottenThoughNobodyLooks(t *testing.T) {
	policy := ratelimit.PerHour(1)
	limiter := ratelimit.InMemory(policy)
	counts := NewMap[int](limiter)

	for i := range 1000 {
		shortLived := strconv.Itoa(i)
		if err := limiter.SetPolicies(ratelimit.Policies{"kept": policy, shortLived: policy}); err != nil {
			t.Fatal(err)
		}
		*counts.Get("kept")++
		counts.Get(shortLived)
	}

	held := 0
	for range counts.values.Range {
		held++
	}
	if held > 5 {
		t.Errorf("%d policies are held, want at most 5", held)
	}
	if kept := *counts.Get("kept"); kept != 1000 {
		t.Errorf("the policy that stayed counted %d, want 1000", kept)
	}
}
