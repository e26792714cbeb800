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

// A corruption puts one field of a state out of range, by setting the byte at an offset.
type corruption struct {
	offset int
	value  byte
}

// version1Corruptions are for Version1's first state.
var version1Corruptions = []corruption{
	{offset: 0, value: 2},     // a version that has another size
	{offset: 1, value: 4},     // an algorithm of version 2
	{offset: 6, value: 0},     // a bucket that regains no tokens
	{offset: 7, value: 0xff},  // the period
	{offset: 14, value: 0xff}, // the time's microseconds
	{offset: 21, value: 0xff}, // the time's nanoseconds
	{offset: 23, value: 0x0f}, // the tokens spent
	{offset: 29, value: 0xff}, // the second count
	{offset: 33, value: 0xff}, // the end of the lockout
}

// version2Corruptions are for Version2's first state.
var version2Corruptions = []corruption{
	{offset: 0, value: 1},    // a version that has another size
	{offset: 0, value: 3},    // a later version
	{offset: 1, value: 0},    // a state that needs only version 1
	{offset: 1, value: 5},    // a calendar's tag on another algorithm
	{offset: 1, value: 6},    // an unknown algorithm
	{offset: 4, value: 0x10}, // the calendar's tag
	{offset: 13, value: 1},   // a period that isn't whole seconds
	{offset: 32, value: 1},   // a second count
	{offset: 42, value: 2},   // the block's flag
}

// Unreadable returns stored values that must be refused: junk, a later version, and
// a good value with one field at a time out of range.
func Unreadable() [][]byte {
	values := [][]byte{
		[]byte("junk"),
		make([]byte, version1Size),
		make([]byte, 64<<10),
	}
	values = appendCorrupted(values, Version1[0], version1Corruptions)
	return appendCorrupted(values, Version2[0], version2Corruptions)
}

func appendCorrupted(values [][]byte, good Stored, corruptions []corruption) [][]byte {
	for _, c := range corruptions {
		state, _ := hex.DecodeString(good.State)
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
