package driver

import (
	"fmt"
	"time"
)

// The stored form of a State is described in docs/stores.md. Whatever a release has
// written must stay readable: a change needs a new version.
const (
	formatVersion = 1
	encodedSize   = 42
)

// fieldWidths are the bytes of the version, the algorithm, tokens, period, time (as
// microseconds and nanoseconds), the two counts, and the end of the lockout.
var fieldWidths = [...]int{1, 1, 5, 7, 7, 2, 6, 4, 7, 2}

// AppendBinary appends the stored form of s, which is versioned. It never fails.
func (s *State) AppendBinary(b []byte) ([]byte, error) {
	tokens, period := s.fraction()
	for i, field := range [...]int64{
		formatVersion, int64(s.algorithm()), tokens, period / micro, s.Time / micro, s.Time % micro,
		s.spent(), int64(s.Counts >> s.spentWidth()), s.LockedUntil / micro, s.LockedUntil % micro,
	} {
		for shift := 8 * (fieldWidths[i] - 1); shift >= 0; shift -= 8 {
			b = append(b, byte(field>>shift))
		}
	}
	return b, nil
}

// UnmarshalBinary reads what AppendBinary wrote. Its errors wrap [ErrUnreadable].
func (s *State) UnmarshalBinary(b []byte) error {
	if len(b) != encodedSize || b[0] != formatVersion {
		return fmt.Errorf("%w: it isn't %d bytes of format version %d", ErrUnreadable, encodedSize, formatVersion)
	}
	var fields [len(fieldWidths)]int64
	for i, width := range fieldWidths {
		for _, c := range b[:width] {
			fields[i] = fields[i]<<8 | int64(c)
		}
		b = b[width:]
	}
	algorithm, tokens, period, spent, extra := Algorithm(fields[1]), fields[2], fields[3], fields[6], fields[7]
	read := State{
		Time:        fields[4]*micro + fields[5],
		Shape:       packShape(algorithm, tokens, period*micro),
		LockedUntil: fields[8]*micro + fields[9],
	}
	read.Counts = uint64(extra)<<read.spentWidth() | uint64(spent)

	const maxMicros = 1 << 53
	if algorithm > Monthly || (algorithm == Bucket) != (tokens > 0) || (algorithm == Monthly) != (period == 0) ||
		period > int64(MaxSpan/time.Microsecond) || mulDiv(tokens, period, 1) > maxProduct ||
		max(fields[4], fields[8]) > maxMicros || max(fields[5], fields[9]) >= micro ||
		spent != read.spent() || algorithm == Bucket && float64(spent)*float64(period) > 2*float64(MaxSpan/time.Microsecond)*float64(tokens) ||
		extra >= limitTagModulus && algorithm == Bucket || extra > 0 && algorithm.family() == Fixed {
		return fmt.Errorf("%w: its numbers are out of range", ErrUnreadable)
	}
	*s = read
	return nil
}
