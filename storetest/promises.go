package storetest

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit"
)

// One name can meet two rules at once, in a rolling deploy or between plans. Whatever the
// order of their requests, nothing is forgiven and nobody is stuck. This file tests those
// promises on random pairs of rules, with no model of how they are kept.

const (
	pairSeeds    = 4
	pairsPerSeed = 6
	callsPerPair = 120
)

// A pairRule is one rule of a pair.
type pairRule struct {
	limit
	plan   string        // empty if its checks carry it as an override
	period time.Duration // in which it grants its limit, at the longest
}

func randomPairRule(random *rand.Rand, plan string) pairRule {
	count := pick(random, 1, 3, 5, 10, 20)
	rule := pairRule{
		plan:   pick(random, plan, ""),
		period: pick(random, time.Second, 7*time.Second, 10*time.Second, time.Minute, time.Hour),
	}
	switch random.IntN(8) {
	case 0, 1:
		rule.Policy = ratelimit.Per(count, rule.period)
	case 2, 3:
		rule.Policy = ratelimit.SlidingWindow(count, rule.period)
	case 4, 5, 6:
		rule.limit = randomFixedWindow(random, count, rule.period)
		rule.period = rule.Period
	default:
		rule.limit = randomMonths(random, count)
		rule.period = time.Duration(max(1, rule.Months)) * 31 * day
	}
	if rule.zone != nil && rule.period > time.Hour {
		rule.period += time.Hour // The clocks may go back.
	}
	rule.Lockout = pick(random, 0, 0, 0, time.Second, 5*time.Minute)
	return rule
}

// hasEdges reports whether the rule's windows end at times that no request has a say in.
func (r pairRule) hasEdges() bool {
	return r.isFixedWindow() && !r.beginsWithARequest
}

// timeToFree returns the longest that the rule alone holds on to a key. What is spent in
// a sliding window counts until the end of the next.
func (r pairRule) timeToFree() time.Duration {
	refill := r.period
	if r.Algorithm == ratelimit.AlgorithmSliding {
		refill *= 2
	}
	return max(refill, r.Lockout)
}

// A pair is two rules on one key, and the times of its requests.
type pair struct {
	*fixture
	random   *rand.Rand
	key      string
	rules    [2]pairRule
	admitted []time.Time
	// freedAtEdge has the tokens that each edge of a window can give back. Only an edge that
	// follows a request can free anything.
	freedAtEdge  map[time.Time]int
	blockedUntil time.Time
}

func runPairs(f *fixture, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range pairsPerSeed {
		p := &pair{fixture: f, random: random, key: strconv.Itoa(i), freedAtEdge: map[time.Time]int{}}
		p.rules = [2]pairRule{randomPairRule(random, "a"), randomPairRule(random, "b")}
		f.use(policies{"default": ratelimit.PerSecond(1000), "default.a": p.rules[0].Policy, "default.b": p.rules[1].Policy})

		p.sendRandomRequests()
		p.wantNothingForgiven()
		p.wantNobodyStuck()
	}
}

func (p *pair) checkUnder(rule pairRule) check {
	if rule.plan == "" {
		return check{Key: p.key, Override: &rule.Policy}
	}
	return check{Key: p.key, Plan: rule.plan}
}

// request makes one request under a rule.
func (p *pair) request(rule pairRule) {
	if p.allow(p.checkUnder(rule)).Allowed {
		p.admit()
	}
}

// requestAndPayLater is request for a caller who looks first, and records the work when it is done.
func (p *pair) requestAndPayLater(rule pairRule) {
	if p.peek(p.checkUnder(rule)).Allowed {
		p.charge(p.checkUnder(rule))
		p.admit()
	}
}

func (p *pair) admit() {
	p.admitted = append(p.admitted, p.now())
	if p.now().Before(p.blockedUntil) {
		p.Errorf("admitted at %v, though blocked until %v, under\n%v", p.now(), p.blockedUntil, p.limiter.Policies())
	}
}

// blockBriefly blocks the key for no longer than the rule would hold it.
func (p *pair) blockBriefly(rule pairRule) {
	d := rule.period / pick[time.Duration](p.random, 1, 10)
	p.block(d, p.checkUnder(rule))
	if until := p.now().Add(d); until.After(p.blockedUntil) {
		p.blockedUntil = until
	}
}

// noteEdges notes where each rule's current window ends.
func (p *pair) noteEdges() {
	for i, rule := range p.rules {
		if !rule.hasEdges() {
			continue
		}
		tokens := rule.Burst
		if other := p.rules[1-i]; other.beginsWithARequest && rule.lendsItsStartTo(other.limit) {
			tokens = max(tokens, other.Burst) // The two windows can end together.
		}
		edge := rule.windowEnd(p.now())
		p.freedAtEdge[edge] = max(p.freedAtEdge[edge], tokens)
	}
}

// sendRandomRequests sends runs of requests under one rule or the other, with pauses
// that are parts of either one's period.
func (p *pair) sendRandomRequests() {
	for sent := 0; sent < callsPerPair; {
		rule := pick(p.random, p.rules[:]...)
		p.noteEdges()
		switch p.random.IntN(40) {
		case 0:
			p.blockBriefly(rule)
		case 1, 2, 3, 4:
			p.requestAndPayLater(rule)
		}
		for range pick(p.random, 1, 1, 1, 5, 20) {
			p.request(rule)
			sent++
		}
		longest := pick(p.random, p.rules[:]...).period / pick[time.Duration](p.random, 1, 3, 10, 100)
		p.sleep(time.Duration(p.random.Int64N(int64(longest))).Truncate(time.Microsecond))
	}
}

// wantNothingForgiven checks every span between two admitted requests.
func (p *pair) wantNothingForgiven() {
	for first, from := range p.admitted {
		for last := first; last < len(p.admitted); last++ {
			count := last - first + 1
			if most := p.mostAdmitted(from, p.admitted[last]); float64(count) > most {
				p.Errorf("%d admitted in %v, at most %.1f, under\n%v", count, p.admitted[last].Sub(from), most, p.limiter.Policies())
				return
			}
		}
	}
}

// mostAdmitted is the largest limit, renewed at the fastest pace. A fixed window has no
// pace: it gives its limit back at each edge, even to a key that came just before it. One that
// begins with a request has a pace, but its first edge can come at any time.
func (p *pair) mostAdmitted(from, to time.Time) float64 {
	var largest, atFastestPace, atFirstEdge, rounding float64
	for _, rule := range p.rules {
		tokens := float64(rule.Burst)
		largest = max(largest, tokens)
		if rule.Algorithm == ratelimit.AlgorithmSliding {
			rounding = 0.5 // It admits a request up to half a token early.
		}
		if rule.beginsWithARequest {
			atFirstEdge = max(atFirstEdge, tokens)
		}
		if !rule.hasEdges() {
			atFastestPace = max(atFastestPace, tokens*float64(to.Sub(from))/float64(rule.period))
		}
	}

	most := largest + atFastestPace + atFirstEdge + rounding
	for edge, tokens := range p.freedAtEdge {
		if edge.After(from) && !edge.After(to) {
			most += float64(tokens)
		}
	}
	return most + 1e-9
}

// wantNobodyStuck spends all that there is, and goes on asking under each rule in turn.
// Refusals must not delay the key: within one refill, it is admitted again. Left alone for
// as long, it is as good as new.
func (p *pair) wantNobodyStuck() {
	for _, rule := range p.rules {
		for range rule.Burst {
			p.request(rule)
		}
	}

	const steps = 20
	longest := max(p.rules[0].timeToFree(), p.rules[1].timeToFree())
	before := len(p.admitted)
	for step := 0; step < steps && len(p.admitted) == before; step++ {
		p.sleep(longest / steps)
		p.request(p.rules[step%2])
	}
	if len(p.admitted) == before {
		p.Errorf("refused for %v under\n%v", longest, p.limiter.Policies())
	}

	p.sleep(longest)
	for _, rule := range p.rules {
		u := p.usage(p.checkUnder(rule))[0]
		if u.Used != 0 || u.Remaining != rule.Burst {
			p.Errorf("after %v alone, %+v under\n%v", longest, u, p.limiter.Policies())
		}
	}
}
