// Package storefixture holds stored states that every shared store is tested with.
package storefixture

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// Digest is the documented hash, in hex, worked out apart from the stores' own code.
// It is the first half of a SHA-256.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:sha256.Size/2])
}

// A Stored is one state of a fixture.
type Stored struct {
	Policy     string        // the policy's name
	Limit      string        // the policy, as text
	BlockedFor time.Duration // what Block was given, if it was called
	PostgresID string        // the row's primary key, in hex, which is SQLite's too
	State      string        // the stored value, in hex

	// A Peek at the time of Clock must report these.
	Remaining  int
	ResetAfter time.Duration
}

func checkReads(t *testing.T, store ratelimit.Store, fixture []Stored) {
	t.Helper()
	for _, stored := range fixture {
		limiter := newLimiter(t, stored.Policy+" = "+stored.Limit+" fail-closed", store)
		check := ratelimit.Check{Policy: stored.Policy, Key: "user:7"}

		d, err := limiter.Peek(t.Context(), check)
		if err != nil || d.Remaining != stored.Remaining || d.ResetAfter != stored.ResetAfter {
			t.Errorf("%s: got %+v, %v", stored.Policy, d, err)
		}

		_, _ = limiter.Allow(t.Context(), check) // The next Peek shows what it did.
		d, err = limiter.Peek(t.Context(), check)
		if err != nil || d.Remaining != max(0, stored.Remaining-1) {
			t.Errorf("%s, after one more request: got %+v, %v", stored.Policy, d, err)
		}
	}
}

func newLimiter(t *testing.T, text string, store ratelimit.Store) *ratelimit.PolicyLimiter {
	t.Helper()
	policies, err := ratelimit.ParsePolicies(text)
	if err != nil {
		t.Fatal(err)
	}
	l, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		t.Fatal(err)
	}
	return l
}
