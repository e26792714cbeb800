package storetest

import (
	"math/rand/v2"
	"slices"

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

	limits  map[string]limit // in force, by fullPolicyName
	ledgers map[account]*ledger
	open    []openReservation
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
	case percentile < 40 && len(s.open) > 0:
		s.settleOneReservation()
	case percentile < 50:
		s.peekAndCompare()
	default:
		s.takeAndCompare()
	}
}

// changePolicies replaces every policy with a random one. A policy and its plan have the
// same algorithm half of the time or more.
func (s *sequence) changePolicies() {
	s.limits = map[string]limit{}
	set := policies{}
	for _, name := range []string{"a", "b", "trial"} {
		algorithm := s.randomAlgorithm()
		for _, fullName := range []string{name, name + ".pro"} {
			l := s.randomLimit(pick(s.random, algorithm, s.randomAlgorithm()))
			l.DryRun = name == "trial"
			s.limits[fullName] = l
			set[fullName] = l.Policy
		}
	}
	s.use(set)
}

func (s *sequence) resetOneKey() {
	c := s.randomChecks()[0]
	s.reset(c)
	delete(s.ledgers, accountOf(c))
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
	allowed := allFit(claims, now)
	var charges []charge
	for _, c := range claims {
		// Even a refused call may move usage to the limit now in force.
		s.ledgers[accountOf(c.check)] = c.ledger

		// A dry run that doesn't fit lets the call pass, but is not charged.
		if allowed && c.ledger.fits(c.check.Cost, now) {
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

		id := accountOf(c.check)
		if s.ledgers[id] == nil { // The key has been reset since.
			s.ledgers[id] = newLedger(c.limit)
		}
		s.ledgers[id].settle(c, finalCost, s.now())
	}
}

// claimsOf pairs each check with a copy of its ledger, under the limit now in force.
func (s *sequence) claimsOf(checks []check) []claim {
	var claims []claim
	for _, c := range checks {
		current := newLedger(s.limitOf(c))
		if stored, ok := s.ledgers[accountOf(c)]; ok {
			current = stored.meeting(s.limitOf(c), c.Cost, s.now())
		}
		claims = append(claims, claim{check: c, ledger: current})
	}
	return claims
}

func (s *sequence) limitOf(c check) limit {
	return s.limits[fullPolicyName(c)]
}

func (s *sequence) compare(d ratelimit.Decision, checks []check, acceptable []verdict) {
	got := verdictOf(d)
	if !slices.Contains(acceptable, got) {
		s.Errorf("at %v, %+v under\n%v\ngot %+v, want one of %+v",
			s.now(), checks, s.limiter.Policies(), got, acceptable)
	}
}
