// Package storefixture holds stored states that both shared stores are tested with.
package storefixture

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// Clock is the time at which the fixtures are read: 2058-12-31 23:59:45 UTC.
func Clock() time.Time { return time.Date(2058, time.December, 31, 23, 59, 45, 0, time.UTC) }

// Version1RedisDigest is the hash tag of the key "user:7" in the namespace "fixture".
const Version1RedisDigest = "f065eb3cd641921213fffa872e06cd1f"

// Version1 is what format version 1 stored for that key. Every later release must
// read it as it stands: add to it, but never change it.
var Version1 = []struct {
	Policy, Limit string
	PostgresID    string
	State         string
	Remaining     int
	ResetAfter    time.Duration
}{
	{"bucket", "7/minute", "5c00aac85ffcf7578082f7993414da7d",
		"010000000000070000000393870009fa6941551140000000000000000700000007000000000000000000", 2, 40 * time.Second},
	{"fixed", "100/day fixed", "cc5bb6a400d5084eb4120a2cc9ff5c2e",
		"010100000000000000141dd7600009fa69436b2000000000000000003c00000000000000000000000000", 40, 15 * time.Second},
	{"sliding", "100/minute sliding", "6f31358bdec9f3e0335d6d434e396600",
		"010200000000000000000393870009fa69436b2000000000000000000a00000050000000000000000000", 70, 75 * time.Second},
	{"monthly", "50000/month", "340982b7ae2cf8752d3e314a9a4e8d77",
		"010300000000000000000000000009fa69436b2000000000000000bf6800000000000000000000000000", 1000, 15 * time.Second},
	{"locked", "5/s lockout 15m", "922cd10f819266e8e49b73d6eca8d541",
		"0100000000000100000000030d4009fa6930a49b4000000000000000050000000509fa69664984400000", 0, 10 * time.Minute},
}

// CheckVersion1 checks a store that holds Version1 and takes its time from Clock.
func CheckVersion1(t *testing.T, store ratelimit.Store) {
	t.Helper()
	for _, c := range Version1 {
		l, check := newLimiter(t, c.Policy+" = "+c.Limit+" fail-closed", store), ratelimit.Check{Policy: c.Policy, Key: "user:7"}
		if d, err := l.Peek(t.Context(), check); err != nil || d.Remaining != c.Remaining || d.ResetAfter != c.ResetAfter {
			t.Errorf("%s: got %+v, %v", c.Policy, d, err)
		}
		_, _ = l.Allow(t.Context(), check)
		if d, err := l.Peek(t.Context(), check); err != nil || d.Remaining != max(0, c.Remaining-1) {
			t.Errorf("%s, after one more request: got %+v, %v", c.Policy, d, err)
		}
	}
}

// Unreadable returns stored values that must be refused: junk, a later version, and
// a good value with one field at a time out of range.
func Unreadable() [][]byte {
	values := [][]byte{[]byte("junk"), make([]byte, 42), make([]byte, 1<<16)}
	for offset, b := range map[int]byte{0: 2, 1: 4, 6: 0, 7: 0xff, 14: 0xff, 21: 0xff, 23: 0x0f, 29: 0xff, 33: 0xff} {
		value, _ := hex.DecodeString(Version1[0].State)
		value[offset] = b
		values = append(values, value)
	}
	return values
}

// CheckUnreadable checks a store that can't read the key "k" of the policy "default".
func CheckUnreadable(t *testing.T, store ratelimit.Store) {
	t.Helper()
	l, bad, admitted := newLimiter(t, "default = 3/hour fail-open", store), ratelimit.Check{Key: "k"}, 0
	for range 10 {
		if d, _ := l.Allow(t.Context(), bad); d.Allowed {
			admitted++
		}
	}
	_, reported := l.Peek(t.Context(), bad)
	_, otherKey := l.Peek(t.Context(), ratelimit.Check{Key: "another"})
	reset := l.Reset(t.Context(), bad)
	_, afterReset := l.Peek(t.Context(), bad)
	if admitted != 3 || !errors.Is(reported, driver.ErrUnreadable) || errors.Join(otherKey, reset, afterReset) != nil {
		t.Errorf("admitted %d; reported %v; another key %v; Reset %v, then %v", admitted, reported, otherKey, reset, afterReset)
	}
}

// Digest is the documented hash, in hex, worked out apart from the stores' own code.
func Digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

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
