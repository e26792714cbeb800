package storetest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit"
)

const (
	sequenceCount    = 16
	stepsPerSequence = 300

	// One sequence in four multiplies the limits and costs of its windows by largeScale,
	// to reach products that a float64 can't hold.
	largeScale = 1_000_003

	// Older reservations are dropped unsettled, so that most settlements find their
	// charge still counting.
	maxOpenReservations = 6
)

// A sequence does the same random things to the limiter and to the model.
type sequence struct {
	*fixture
	random      *rand.Rand
	windowScale int

	limits    map[string]limit // in force, by fullPolicyName
	overrides []limit          // that a check may carry
	ledgers   map[account]*ledger
	open      []openReservation
}

// An account is what usage belongs to: a policy's name and a key, whatever the plan.
type account struct {
	policy string
	key    string
}

func accountOf(c check) account {
	return account{policy: c.Policy, key: c.Key}
}

// An openReservation is a reservation that is yet to be settled, and the model's
// record of it.
type openReservation struct {
	reservation *ratelimit.Reservation
	charges     []charge
}

func runSequence(f *fixture, seed uint64) {
	s := &sequence{
		fixture:     f,
		random:      rand.New(rand.NewPCG(seed, 0)),
		windowScale: 1,
		ledgers:     map[account]*ledger{},
	}
	if seed%4 == 3 {
		s.windowScale = largeScale
	}

	s.changePolicies()
	for range stepsPerSequence {
		if s.Failed() {
			return // The store and the model have parted, so later steps would mislead.
		}
		s.step()
	}
}

func (s *sequence) step() {
	percentile := s.random.IntN(100)
	switch {
	case percentile < 20:
		s.sleep(s.randomPause())
	case percentile < 23:
		s.changePolicies()
	case percentile < 26:
		s.resetOneKey()
	case percentile < 28:
		s.blockSomeKeys()
	case percentile < 32:
		s.chargeSomeKeys()
	case percentile < 44 && len(s.open) > 0:
		s.settleOneReservation()
	case percentile < 48:
		s.peekAndCompare()
	case percentile < 53:
		s.compareUsage()
	default:
		s.takeAndCompare()
	}
}

// changePolicies replaces every policy and override with a random one. A policy and its plan
// "pro" have the same algorithm half of the time or more.
func (s *sequence) changePolicies() {
	unlimited := limit{Policy: ratelimit.Policy{Rate: rate.Inf}}
	s.limits = map[string]limit{}
	set := policies{}
	for _, name := range []string{"a", "b", "trial"} {
		algorithm := s.randomAlgorithm()
		for fullName, l := range map[string]limit{
			name:             s.randomLimit(algorithm),
			name + ".pro":    s.randomLimit(pick(s.random, algorithm, s.randomAlgorithm())),
			name + ".staff":  unlimited,
			name + ".banned": {Policy: ratelimit.Deny()},
		} {
			l.DryRun = name == "trial"
			s.limits[fullName] = l
			set[fullName] = l.Policy
		}
	}
	s.use(set)

	// The second is the first with a higher count, as when a customer buys more.
	usual := s.randomLimit(s.randomAlgorithm())
	raised := usual
	raised.Burst *= 2
	countOfZero := limit{Policy: ratelimit.Monthly(0)}
	s.overrides = []limit{usual, raised, s.randomLimit(s.randomAlgorithm()), pick(s.random, unlimited, countOfZero)}
}

func (s *sequence) resetOneKey() {
	c := s.randomChecks()[0]
	s.reset(c)
	delete(s.ledgers, accountOf(c))
}

func (s *sequence) blockSomeKeys() {
	checks := s.randomChecks()
	d := pick(s.random, time.Millisecond, time.Second, time.Minute, 2*time.Hour)
	s.block(d, checks...)
	for _, c := range checks {
		s.ledgerOf(c).block(s.now().Add(d))
	}
}

// chargeSomeKeys records work that is done, at times more than a limit holds.
func (s *sequence) chargeSomeKeys() {
	checks := s.randomChecks()
	checks[0].Cost *= pick(s.random, 1, 1, 5)
	s.charge(checks...)
	for _, c := range checks {
		if l := s.limitOf(c); l.counts() {
			s.ledgerOf(c).correct(charge{check: c, limit: l}, int64(c.Cost), s.now())
		}
	}
}

// compareUsage asks about checks that may share an account.
func (s *sequence) compareUsage() {
	checks := []check{s.randomCheck(), s.randomCheck(), s.randomCheck()}
	usages := s.usage(checks...)
	for i, c := range s.claimsOf(checks) {
		if want := c.usage(s.now()); usages[i] != want {
			s.Errorf("at %v, the usage of %s\ngot %+v, want %+v", s.now(), s.describe(checks[i:i+1]), usages[i], want)
		}
	}
}

func (s *sequence) peekAndCompare() {
	checks := s.randomChecks()
	decision := s.peek(checks...)

	claims := s.claimsOf(checks)
	s.compare(decision, checks, acceptableVerdicts(claims, allFit(claims, s.now()), s.now()))
}

// takeAndCompare calls Allow one time in three, and otherwise Reserve.
func (s *sequence) takeAndCompare() {
	checks := s.randomChecks()
	var decision ratelimit.Decision
	var reservation *ratelimit.Reservation
	if s.random.IntN(3) == 0 {
		decision = s.allow(checks...)
	} else {
		reservation = s.reserve(checks...)
		decision = reservation.Decision
	}

	now := s.now()
	claims := s.claimsOf(checks)
	if v, denied := denial(claims); denied {
		s.compare(decision, checks, []verdict{v})
		return
	}

	allowed := allFit(claims, now)
	var charges []charge
	for _, c := range claims {
		// Even a refused call may move usage to the limit now in force.
		s.ledgers[accountOf(c.check)] = c.ledger

		// A dry run that doesn't fit lets the call pass, but is not charged.
		if allowed && c.ledger.rule.counts() && c.ledger.fits(c.check.Cost, now) {
			charges = append(charges, c.ledger.take(c.check, now))
		}
	}
	s.compare(decision, checks, acceptableVerdicts(claims, allowed, now))

	if reservation != nil && len(charges) > 0 {
		s.keepOpen(openReservation{reservation: reservation, charges: charges})
	}
}

func (s *sequence) keepOpen(r openReservation) {
	if len(s.open) == maxOpenReservations {
		s.open = s.open[1:]
	}
	s.open = append(s.open, r)
}

// settleOneReservation gives one policy of an open reservation a new cost, and refunds
// the others. Later steps show whether the store did the same as the model.
func (s *sequence) settleOneReservation() {
	i := s.random.IntN(len(s.open))
	open := s.open[i]
	s.open = slices.Delete(s.open, i, i+1)

	settledPolicy := pick(s.random, open.charges...).check.Policy
	settledCost := pick(s.random, 0, 0, 1, 3, 12)
	s.must(open.reservation.Settle(s.Context(), settledPolicy, settledCost))
	s.must(open.reservation.Refund(s.Context()))

	for _, c := range open.charges {
		finalCost := 0
		if c.check.Policy == settledPolicy {
			finalCost = settledCost
		}
		s.ledgerOf(c.check).correct(c, int64(finalCost-c.check.Cost), s.now())
	}
}

// ledgerOf returns the ledger of the check's account, which it opens if there is none.
func (s *sequence) ledgerOf(c check) *ledger {
	id := accountOf(c)
	if s.ledgers[id] == nil {
		s.ledgers[id] = newLedger(s.limits[c.Policy])
	}
	return s.ledgers[id]
}

// claimsOf pairs each check with a copy of its ledger, under the limit now in force.
func (s *sequence) claimsOf(checks []check) []claim {
	var claims []claim
	for i, c := range checks {
		current := s.ledgerOf(c).meeting(s.limitOf(c), c.Cost, s.now())
		claims = append(claims, claim{check: c, index: i, ledger: current})
	}
	return claims
}

// limitOf returns the check's limit. An override borrows the settings that it lacks.
func (s *sequence) limitOf(c check) limit {
	named := s.limits[fullPolicyName(c)]
	if c.Override == nil {
		return named
	}
	l := s.overrides[slices.IndexFunc(s.overrides, func(l limit) bool { return l.Policy == *c.Override })]
	l.Cost = cmp.Or(l.Cost, named.Cost)
	l.Lockout = cmp.Or(l.Lockout, named.Lockout)
	l.DryRun = named.DryRun
	return l
}

func (s *sequence) compare(d ratelimit.Decision, checks []check, acceptable []verdict) {
	got := verdictOf(d)
	if !slices.Contains(acceptable, got) {
		s.Errorf("at %v, %s\ngot %+v, want one of %+v", s.now(), s.describe(checks), got, acceptable)
	}
}

// describe gives each check a line, with its limit.
func (s *sequence) describe(checks []check) string {
	var lines string
	for _, c := range checks {
		lines += fmt.Sprintf("\n%s, key %s, cost %d, under %v", fullPolicyName(c), c.Key, c.Cost, s.limitOf(c).Policy)
	}
	return lines
}
