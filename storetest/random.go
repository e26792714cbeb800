package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit"
)

func randomSequences() (tests []test) {
	for seed := range uint64(16) {
		tests = append(tests, test{fmt.Sprint("random sequence ", seed), func(f *fixture) {
			s := &sequence{fixture: f, random: rand.New(rand.NewPCG(seed, 0)), ledgers: map[account]*ledger{}}
			s.scale = []int{1, 1, 1, 1_000_003}[seed%4]
			s.changePolicies()
			for step := 0; step < 300 && !f.Failed(); step++ {
				s.step()
			}
		}})
	}
	return tests
}

type account struct{ policy, key string }

// A sequence does the same random things to the limiter and to the model.
type sequence struct {
	*fixture
	random  *rand.Rand
	scale   int // of windows' counts, to reach products that a float64 can't hold
	limits  map[string]limit
	ledgers map[account]*ledger
	open    []reserved
}

type reserved struct {
	reservation *ratelimit.Reservation
	charges     []charge
}

func pick[T any](s *sequence, from ...T) T { return from[s.random.IntN(len(from))] }

func (s *sequence) randomLimit(algorithm int) limit {
	l := limit{count: 1 + s.random.Int64N(12), period: pick(s, 700*time.Millisecond, time.Second, time.Minute, 11*day)}
	burst := 4 + s.random.IntN(6)
	l.Policy = []ratelimit.Policy{
		{Rate: ratelimit.Per(int(l.count), l.period).Rate, Burst: burst},
		ratelimit.FixedWindow(burst*s.scale, l.period), ratelimit.SlidingWindow(burst*s.scale, l.period), ratelimit.Monthly(burst * s.scale),
	}[algorithm]
	l.Cost, l.Lockout = pick(s, 0, 0, 2), pick(s, 0, 0, time.Second, time.Hour)
	return l
}

func (s *sequence) changePolicies() {
	s.limits = map[string]limit{}
	set := policies{}
	for _, name := range []string{"a", "b", "trial"} {
		algorithm := pick(s, 0, 0, 1, 2, 2, 3)
		for _, label := range []string{name, name + ".pro"} {
			l := s.randomLimit(algorithm)
			l.DryRun = name == "trial"
			s.limits[label], set[label] = l, l.Policy
		}
	}
	s.use(set)
}

func (s *sequence) randomChecks() (checks []check) {
	for range pick(s, 1, 1, 2, 3) {
		c := check{Policy: pick(s, "a", "a", "b", "b", "trial"), Plan: pick(s, "", "", "", "", "pro"), Key: pick(s, "k", "k", "j"), Cost: pick(s, 1, 1, 2, 4)}
		if s.limitOf(c).Algorithm != ratelimit.AlgorithmBucket {
			c.Cost *= s.scale
		}
		if !slices.ContainsFunc(checks, func(other check) bool { return other.Policy == c.Policy && other.Key == c.Key }) {
			checks = append(checks, c)
		}
	}
	return checks
}

func label(c check) string {
	if c.Plan == "" {
		return c.Policy
	}
	return c.Policy + "." + c.Plan
}

func (s *sequence) limitOf(c check) limit { return s.limits[label(c)] }

func (s *sequence) step() {
	switch n := s.random.IntN(100); {
	case n < 20:
		span := pick(s, time.Millisecond, 300*time.Millisecond, time.Second, time.Minute, pick(s, time.Second, 12*day))
		s.sleep(time.Duration(s.random.Int64N(int64(span))).Truncate(time.Microsecond))
	case n < 23:
		s.changePolicies()
	case n < 26:
		c := s.randomChecks()[0]
		s.must(s.limiter.Reset(s.Context(), c))
		delete(s.ledgers, account{c.Policy, c.Key})
	case n < 40 && len(s.open) > 0:
		s.settle()
	case n < 50:
		checks := s.randomChecks()
		d, err := s.limiter.Peek(s.Context(), checks...)
		s.must(err)
		s.compare(d, checks, s.ledgersOf(checks), s.fit(checks, s.ledgersOf(checks)))
	default:
		s.take()
	}
}

func (s *sequence) ledgersOf(checks []check) (ledgers []*ledger) {
	for _, c := range checks {
		ledgers = append(ledgers, s.ledgers[account{c.Policy, c.Key}].under(s.limitOf(c), s.now().UTC()))
	}
	return ledgers
}

func (s *sequence) fit(checks []check, ledgers []*ledger) bool {
	for i, g := range ledgers {
		if !g.limit.DryRun && g.remaining(s.now().UTC()) < int64(checks[i].Cost) {
			return false
		}
	}
	return true
}

func (s *sequence) take() {
	checks, now := s.randomChecks(), s.now().UTC()
	r, ledgers := reserved{}, s.ledgersOf(checks)
	var d ratelimit.Decision
	if s.random.IntN(3) == 0 {
		d = s.allow(checks...)
	} else {
		r.reservation = s.reserve(checks...)
		d = r.reservation.Decision
	}
	allowed := s.fit(checks, ledgers)
	for i, c := range checks {
		s.ledgers[account{c.Policy, c.Key}] = ledgers[i]
		if allowed && ledgers[i].remaining(now) >= int64(c.Cost) {
			r.charges = append(r.charges, ledgers[i].charge(c, now))
		}
	}
	if s.compare(d, checks, ledgers, allowed); len(r.charges) > 0 && r.reservation != nil {
		s.open = append(s.open[max(0, len(s.open)-5):], r)
	}
}

// settle corrects one policy of a reservation, and refunds the rest.
func (s *sequence) settle() {
	i := s.random.IntN(len(s.open))
	r := s.open[i]
	s.open = slices.Delete(s.open, i, i+1)
	settled := pick(s, r.charges...).check
	cost := pick(s, 0, 0, 1, 3, 12)
	s.must(r.reservation.Settle(s.Context(), settled.Policy, cost))
	s.must(r.reservation.Refund(s.Context()))
	for _, c := range r.charges {
		id, final := account{c.check.Policy, c.check.Key}, 0
		if id.policy == settled.Policy {
			final = cost
		}
		s.ledgers[id] = s.ledgers[id].settle(c, final, s.now().UTC())
	}
}

// compare wants d to describe a check that limits the caller no less than any other.
func (s *sequence) compare(d ratelimit.Decision, checks []check, ledgers []*ledger, allowed bool) {
	now := s.now().UTC()
	got := fmt.Sprintln(d.Allowed, d.Policy, d.Limit, d.Remaining, d.RetryAfter, d.ResetAfter)
	want := []string{fmt.Sprintln(true, "", 0, 0, time.Duration(0), time.Duration(0))}
	var highest int64 = -1 << 62
	for i, g := range ledgers {
		cost := int64(checks[i].Cost)
		rank, wait := -g.remaining(now)/cost, time.Duration(0)
		if !allowed {
			wait = until(now, func(at time.Time) bool { return g.remaining(at) >= cost })
			rank = int64(wait)
		}
		if g.limit.DryRun || rank < highest {
			continue
		}
		if rank > highest {
			highest, want = rank, nil
		}
		want = append(want, fmt.Sprintln(allowed, label(checks[i]), g.limit.Burst, g.remaining(now), wait, until(now, g.idle)))
	}
	if !slices.Contains(want, got) {
		s.Errorf("at %v, %+v under\n%v\ngot %q, want one of %q", now, checks, s.limiter.Policies(), got, want)
	}
}
