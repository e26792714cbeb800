package driver

import (
	"fmt"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// A State is one key's usage. The zero State has spent nothing. A store needn't
// look inside: it keeps the four integers as they are, or the bytes of
// [State.MarshalBinary]. Every later release reads both.
type State struct {
	// Time is when a bucket began to refill, or when the current window ends.
	Time int64
	// Shape packs the algorithm and its rate or period.
	Shape uint64
	// Counts packs the tokens spent.
	Counts uint64
	// LockedUntil is the end of a lockout or a block, or 0.
	LockedUntil int64
}

// meter gives access to the arithmetic, which is no part of this package's contract.
func (s *State) meter() *meter.State { return (*meter.State)(s) }

// Expires returns the time from which s decides as the zero State does, and so
// may be forgotten. It is 0 for the zero State.
func (s State) Expires() int64 { return s.meter().Expires() }

// AppendBinary appends the stored form of s, which is versioned. It never fails.
func (s State) AppendBinary(b []byte) ([]byte, error) { return s.meter().Encode(b), nil }

// MarshalBinary returns the stored form of s. It never fails.
func (s State) MarshalBinary() ([]byte, error) { return s.AppendBinary(nil) }

// UnmarshalBinary reads the stored form. Its errors wrap [ErrUnreadable].
func (s *State) UnmarshalBinary(b []byte) error {
	decoded, err := meter.Decode(b)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	*s = State(decoded)
	return nil
}
