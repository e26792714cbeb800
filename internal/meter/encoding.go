package meter

import (
	"errors"
	"fmt"
	"time"
)

// These numbers, and the widths in record.fields, are the stored format that
// docs/stores.md describes. Whatever a release has written must stay readable, so a
// change needs a new version.
const (
	version1 = 1
	// version2 adds two algorithms, and a byte that says whether the lock is a block. Only a
	// state that needs one of them is written in it, so that the first release reads all others.
	version2 = 2

	sizeOfVersion1 = 42
	sizeOfVersion2 = 43
)

const (
	maxSpanMicros = int64(MaxSpan / time.Microsecond)
	// maxTimeMicros is the latest time that a float64 tells from the next.
	maxTimeMicros = 1<<53 - 1
)

// A record is a State with each stored number apart.
type record struct {
	version      int64
	algorithm    int64
	tokens       int64
	periodMicros int64
	timeMicros   int64
	timeNanos    int64
	spent        int64
	extra        int64
	lockMicros   int64
	lockNanos    int64
	blocked      int64
}

// A field is one unsigned big-endian number of the stored form.
type field struct {
	value *int64
	bytes int
}

// fields lists the record's numbers in their stored order.
func (r *record) fields() [11]field {
	blockedBytes := 0
	if r.version == version2 {
		blockedBytes = 1
	}
	return [...]field{
		{&r.version, 1},
		{&r.algorithm, 1},
		{&r.tokens, 5},
		{&r.periodMicros, 7},
		{&r.timeMicros, 7},
		{&r.timeNanos, 2},
		{&r.spent, 6},
		{&r.extra, 4},
		{&r.lockMicros, 7},
		{&r.lockNanos, 2},
		{&r.blocked, blockedBytes},
	}
}

// Encode appends the stored form of s.
func (s *State) Encode(b []byte) []byte {
	tokens, _ := s.fraction()
	r := record{
		version:      version1,
		algorithm:    int64(s.algorithm()),
		tokens:       tokens,
		periodMicros: s.period() / micro,
		timeMicros:   s.Time / micro,
		timeNanos:    s.Time % micro,
		spent:        s.spent(),
		extra:        s.extra(),
		lockMicros:   s.LockedUntil / micro,
		lockNanos:    s.LockedUntil % micro,
	}
	if s.hasBlock() {
		r.blocked = 1
	}
	if r.needsVersion2() {
		r.version = version2
	}
	for _, f := range r.fields() {
		for i := f.bytes - 1; i >= 0; i-- {
			b = append(b, byte(*f.value>>(8*i)))
		}
	}
	return b
}

// Decode reads what Encode wrote.
func Decode(b []byte) (State, error) {
	isVersion1 := len(b) == sizeOfVersion1 && b[0] == version1
	isVersion2 := len(b) == sizeOfVersion2 && b[0] == version2
	if !isVersion1 && !isVersion2 {
		return State{}, fmt.Errorf("it isn't %d bytes of format version 1, or %d of version 2", sizeOfVersion1, sizeOfVersion2)
	}
	r := record{version: int64(b[0])}
	for _, f := range r.fields() {
		*f.value = 0
		for _, c := range b[:f.bytes] {
			*f.value = *f.value<<8 | int64(c)
		}
		b = b[f.bytes:]
	}
	if r == (record{version: version1}) {
		return State{}, nil
	}
	if err := r.validate(); err != nil {
		return State{}, err
	}
	algorithm := Algorithm(r.algorithm)
	s := State{
		Time:        r.timeMicros*micro + r.timeNanos,
		Shape:       packShape(algorithm, r.tokens, r.periodMicros*micro),
		Counts:      packCounts(algorithm, r.spent, r.extra),
		LockedUntil: r.lockMicros*micro + r.lockNanos,
	}
	if r.blocked == 1 {
		s.Shape |= blockedFlag
	}
	return s, nil
}

func (r *record) needsVersion2() bool { return r.blocked != 0 || Algorithm(r.algorithm) > Monthly }

// validate refuses the numbers that no release writes. The arithmetic could overflow
// or divide by zero on them.
func (r *record) validate() error {
	algorithm := Algorithm(r.algorithm)
	switch {
	case algorithm > lastAlgorithm:
		return errors.New("its algorithm is unknown")
	case r.needsVersion2() != (r.version == version2) || r.blocked > 1:
		return errors.New("its version doesn't suit its contents")
	case (algorithm == Bucket || algorithm == OnCalendar) != (r.tokens > 0):
		return errors.New("its tokens don't suit its algorithm")
	case (algorithm == Monthly) != (r.periodMicros == 0):
		return errors.New("its period doesn't suit its algorithm")
	case r.periodMicros > maxSpanMicros:
		return errors.New("its period is out of range")
	case algorithm == OnCalendar && (r.tokens > calendarTagModulus || r.periodMicros%microsInSecond != 0):
		return errors.New("its calendar is out of range")
	case algorithm == Bucket && mulDiv(r.tokens, r.periodMicros, 1) > maxProduct:
		return errors.New("its rate is out of range")
	case r.timeMicros > maxTimeMicros || r.timeNanos >= micro:
		return errors.New("its time is out of range")
	case r.lockMicros > maxTimeMicros || r.lockNanos >= micro:
		return errors.New("its lockout is out of range")
	case r.spent >= 1<<countWidth(algorithm):
		return errors.New("its count is out of range")
	case algorithm == Bucket && r.refillMicros() > 2*float64(maxSpanMicros):
		return errors.New("its debt is out of range")
	case algorithm == Bucket && r.extra >= limitTagModulus:
		return errors.New("its tag is out of range")
	case algorithm != Bucket && algorithm != Sliding && r.extra > 0:
		return errors.New("a fixed window has no second count")
	}
	return nil
}

// refillMicros returns how long a bucket needs to regain what it has spent.
func (r *record) refillMicros() float64 {
	return float64(r.spent) * float64(r.periodMicros) / float64(r.tokens)
}
