package storefixture

import (
	"encoding/hex"
	"errors"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

// version1Size is the length in bytes of a state in format version 1.
const version1Size = 42

// corruptions each put one field of Version1's first state out of range, by setting
// the byte at an offset.
var corruptions = []struct {
	offset int
	value  byte
}{
	{offset: 0, value: 2},     // a later version
	{offset: 1, value: 4},     // an unknown algorithm
	{offset: 6, value: 0},     // a bucket that regains no tokens
	{offset: 7, value: 0xff},  // the period
	{offset: 14, value: 0xff}, // the time's microseconds
	{offset: 21, value: 0xff}, // the time's nanoseconds
	{offset: 23, value: 0x0f}, // the tokens spent
	{offset: 29, value: 0xff}, // the second count
	{offset: 33, value: 0xff}, // the end of the lockout
}

// Unreadable returns stored values that must be refused: junk, a later version, and
// a good value with one field at a time out of range.
func Unreadable() [][]byte {
	values := [][]byte{
		[]byte("junk"),
		make([]byte, version1Size),
		make([]byte, 64<<10),
	}
	for _, c := range corruptions {
		state, _ := hex.DecodeString(Version1[0].State)
		state[c.offset] = c.value
		values = append(values, state)
	}
	return values
}

// CheckUnreadable checks a store that can't read the key "k" of the policy "default".
func CheckUnreadable(t *testing.T, store ratelimit.Store) {
	t.Helper()
	ctx := t.Context()
	limiter := newLimiter(t, "default = 3/hour fail-open", store)
	unreadable := ratelimit.Check{Key: "k"}

	// The store is up, so the key is limited in memory although its policy fails open.
	admitted := 0
	for range 10 {
		d, _ := limiter.Allow(ctx, unreadable)
		if d.Allowed {
			admitted++
		}
	}
	if admitted != 3 {
		t.Errorf("admitted %d, want 3", admitted)
	}

	if _, err := limiter.Peek(ctx, unreadable); !errors.Is(err, driver.ErrUnreadable) {
		t.Errorf("Peek: got %v, want ErrUnreadable", err)
	}
	if _, err := limiter.Peek(ctx, ratelimit.Check{Key: "another"}); err != nil {
		t.Errorf("Peek at another key: %v", err)
	}

	if err := limiter.Reset(ctx, unreadable); err != nil {
		t.Errorf("Reset: %v", err)
	}
	if _, err := limiter.Peek(ctx, unreadable); err != nil {
		t.Errorf("Peek after Reset: %v", err)
	}
}
