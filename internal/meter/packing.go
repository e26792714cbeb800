package meter

import (
	"math/bits"
	"time"
)

// The layout of a State's words is part of the stored format, because a store may
// keep the four integers as they are.
//
// Shape says how the state was counted:
//
//	 63 62 61     56    55       54   53                           0
//	+-----+---------+---------+------+------------------------------+
//	| low |  width  | blocked | high |  period in µs  |   tokens    |
//	+-----+---------+---------+------+------------------------------+
//	                                                  <-- width --->
//
// The algorithm's number has three bits, of which "low" holds the lower two and
// "high" the third. The line between period and tokens moves, since either can
// be large though their product can't. On a calendar, the period is in seconds, which
// leaves room for the calendar's tag in place of the tokens. The flag "blocked" says
// that State.LockedUntil is the end of a block.
//
// Counts holds the tokens spent, and above them an extra number:
//
//	          63                44 43            32 31             0
//	         +--------------------+---------------------------------+
//	bucket   |  tag of the limit  |              spent              |
//	         +--------------------+---------------------------------+
//	fixed    |         0          |              spent              |
//	         +--------------------+----------------+----------------+
//	sliding  |    spent in the previous window     |     spent      |
//	         +-------------------------------------+----------------+
const (
	algorithmLowShift  = 62
	widthShift         = 56
	algorithmHighShift = 54

	algorithmLowBits  = 2
	algorithmHighBits = 1
	widthBits         = 6
	fractionBits      = 54

	blockedFlag = 1 << 55

	// calendarTagModulus is a prime that keeps a tag within 20 bits.
	calendarTagModulus = 1048573

	countBits        = 44
	slidingCountBits = 32

	// limitTagModulus is the largest prime that fits above a bucket's count. The tag is
	// for processes of the first release that share a store. They cap the count of a
	// bucket at their limit unless it has that limit's tag.
	limitTagModulus = 1048573
)

// Each of these fails to compile if a number outgrows its field.
const (
	_ = uint(1<<(algorithmLowBits+algorithmHighBits) - 1 - lastAlgorithm)
	_ = uint(maxProduct - calendarTagModulus*int64(MaxSpan/time.Second))
	_ = uint(1<<(fractionBits-2) - maxProduct)
	_ = uint(1<<countBits - 1 - MaxSpent - MaxLimit)
	_ = uint(1<<(64-countBits) - limitTagModulus)
)

// lowBits returns the lowest n bits of a word.
func lowBits(word, n uint64) uint64 {
	return word & (1<<n - 1)
}

func packShape(algorithm Algorithm, tokens, period int64) uint64 {
	low := lowBits(uint64(algorithm), algorithmLowBits)
	high := uint64(algorithm) >> algorithmLowBits
	if algorithm == OnCalendar {
		period /= microsInSecond
	}
	width := uint64(bits.Len64(uint64(tokens)))
	fraction := uint64(period/micro)<<width | uint64(tokens)
	return low<<algorithmLowShift | width<<widthShift | high<<algorithmHighShift | fraction
}

func (scale Scale) shape() uint64 {
	return packShape(scale.Algorithm, scale.Tokens, scale.Period)
}

func (s *State) algorithm() Algorithm {
	low := s.Shape >> algorithmLowShift
	high := lowBits(s.Shape>>algorithmHighShift, algorithmHighBits)
	return Algorithm(high<<algorithmLowBits | low)
}

// fraction returns the period in nanoseconds, and the tokens that a bucket gains in it. For
// a state that may be on a calendar, take the period from [State.period].
func (s *State) fraction() (tokens, period int64) {
	width := lowBits(s.Shape>>widthShift, widthBits)
	fraction := lowBits(s.Shape, fractionBits)
	return int64(lowBits(fraction, width)), int64(fraction>>width) * micro
}

func (s *State) period() int64 {
	_, period := s.fraction()
	if s.algorithm() == OnCalendar {
		return period * microsInSecond
	}
	return period
}

func countWidth(algorithm Algorithm) uint64 {
	if algorithm == Sliding {
		return slidingCountBits
	}
	return countBits
}

func packCounts(algorithm Algorithm, spent, extra int64) uint64 {
	return uint64(extra)<<countWidth(algorithm) | uint64(spent)
}

func (s *State) spent() int64 {
	return int64(lowBits(s.Counts, countWidth(s.algorithm())))
}

func (s *State) extra() int64 {
	return int64(s.Counts >> countWidth(s.algorithm()))
}

// limitTag is the extra number of a state that has spent nothing.
func (scale Scale) limitTag() int64 {
	if scale.Algorithm != Bucket {
		return 0
	}
	return scale.Limit % limitTagModulus
}

// hasTagOf takes a state and a scale that are both buckets.
func (s *State) hasTagOf(scale Scale) bool {
	return int64(s.Counts>>countBits) == scale.Limit%limitTagModulus
}
