// Package storefixture holds stored states that both shared stores are tested with.
package storefixture

import (
	"crypto/sha256"
	"encoding/hex"
	"testing"

	"github.com/ratelimit/ratelimit"
)

// Digest is the documented hash, in hex, worked out apart from the stores' own code.
// It is the first half of a SHA-256.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:sha256.Size/2])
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
