package driver

import (
	"hash/maphash"
	"math"
	"time"
)

// The bounds within which the arithmetic is exact.
const (
	MaxLimit        = 1 << 40
	MaxSlidingLimit = 1<<31 - 1 // two counts share one word
	MaxRate         = 1e12      // tokens a second
	MaxSpan         = 36525 * day
)

const (
	day   = 24 * time.Hour
	micro = int64(time.Microsecond)
	// maxProduct keeps tokens and a period in microseconds in one word, and exact in a float64.
	maxProduct = 1 << 52
)

// An Algorithm is a way of counting. Its numbers are stored.
type Algorithm uint8

// The algorithms.
const (
	Bucket Algorithm = iota
	Fixed
	Sliding
	Monthly
)

// family groups the algorithms whose counts mean the same: a calendar month is
// a fixed window of uneven length.
func (a Algorithm) family() Algorithm {
	if a == Monthly {
		return Fixed
	}
	return a
}

// A Rule is a valid policy in whole numbers. It is made by [Rule.Compile] and
// never changes afterwards; a changed policy is a new *Rule.
type Rule struct {
	Name      string // usage belongs to this name and a key
	Label     string // the policy's full name, with its plan
	Algorithm Algorithm
	Limit     int64
	Cost      int64         // of a usual request; at least 1
	Tokens    int64         // a bucket gains Tokens each Period; see Fraction
	Period    time.Duration // whole microseconds; 0 for Monthly
	Lockout   time.Duration // whole microseconds
	DryRun    bool

	shape    uint64
	limitTag uint64
	window   time.Duration
	nameHash uint64
}

var nameSeed, keySeed = maphash.MakeSeed(), maphash.MakeSeed()

// Compile returns the rule, ready for use.
func (r Rule) Compile() *Rule {
	r.shape = packShape(r.Algorithm, r.Tokens, int64(r.Period))
	r.nameHash = maphash.String(nameSeed, r.Name) &^ 0xff
	r.window = r.Period
	if r.Algorithm == Bucket {
		r.limitTag = uint64(r.Limit % limitTagModulus)
		r.window = time.Duration(max(1, mulDiv(r.Limit, int64(r.Period), r.Tokens)))
	}
	return &r
}

// Hash identifies the key's state within this process. It is seeded, so
// clients can't choose keys that collide. Its low byte depends on the key alone, so
// a store that shards by it keeps one key's policies together.
func (r *Rule) Hash(key string) uint64 { return maphash.String(keySeed, key) ^ r.nameHash }

// Rehash is Hash for a key whose hash under another rule is known.
func (r *Rule) Rehash(hash uint64, other *Rule) uint64 { return hash ^ other.nameHash ^ r.nameHash }

// wrote reports whether s was last written under a rule that counts like r.
func (r *Rule) wrote(s *State) bool {
	return s.Shape == r.shape && (r.Algorithm != Bucket || s.Counts>>spentBits == r.limitTag)
}

func (r *Rule) fresh() State { return State{Shape: r.shape, Counts: r.limitTag << spentBits} }

// adopt moves what was spent under another rule to r.
func (r *Rule) adopt(s *State, now int64) {
	old := *s
	*s = r.fresh()
	if old.Shape == 0 || old.algorithm().family() != r.Algorithm.family() {
		return
	}
	now = max(now, old.earliest()) // a clock that steps back must not refill it twice
	used := old.advance(now)
	s.advance(now)
	s.LockedUntil = old.LockedUntil
	if r.Algorithm == Bucket {
		if 0 < used && used <= r.Limit {
			s.Time -= old.headStart(r, now)
		}
		used = min(used, r.Limit)
	}
	s.Counts += uint64(min(used, s.headroom(0)))
}

// Fraction writes a rate as whole tokens in whole microseconds. It recovers the
// fraction that the rate was computed from, so that 7 a minute refills exactly
// 7 in a minute. A rate with no such fraction is rounded down, by under 0.01%.
func Fraction(perSecond float64) (tokens int64, period time.Duration) {
	interval := 1e6 / perSecond

	// The convergents of a continued fraction are the simplest candidates.
	micros, count, prevMicros, prevCount := 1.0, 0.0, 0.0, 1.0
	for rest := interval; ; {
		whole := math.Floor(rest)
		micros, prevMicros = whole*micros+prevMicros, micros
		count, prevCount = whole*count+prevCount, count
		if !(micros*count <= maxProduct) {
			break
		}
		if math.Abs(micros/count-interval) <= interval*0x1p-51 {
			return int64(count), time.Duration(micros) * time.Microsecond
		}
		rest = 1 / (rest - whole)
	}
	count = max(1, math.Floor(math.Sqrt(maxProduct/2/interval)))
	return int64(count), time.Duration(math.Ceil(interval*count)) * time.Microsecond
}
