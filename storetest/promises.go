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
	plan   string
	policy ratelimit.Policy
	period time.Duration // in which it grants its limit
}

func randomPairRule(random *rand.Rand, plan string) pairRule {
	limit := pick(random, 1, 3, 5, 10, 20)
	rule := pairRule{plan: plan, period: pick(random, time.Second, 7*time.Second, time.Minute, time.Hour)}
	switch random.IntN(7) {
	case 0, 1:
		rule.policy = ratelimit.Per(limit, rule.period)
	case 2, 3:
		rule.policy = ratelimit.SlidingWindow(limit, rule.period)
	case 4, 5:
		rule.policy = ratelimit.FixedWindow(limit, rule.period)
	default:
		rule.policy = ratelimit.Monthly(limit)
		rule.period = 31 * day
	}
	rule.policy.Lockout = pick(random, 0, 0, 0, time.Second, 5*time.Minute)
	return rule
}

func (r pairRule) hasEdges() bool {
	return limit{Policy: r.policy}.isFixedWindow()
}

// timeToFree returns the longest that the rule alone holds on to a key. What is spent in
// a sliding window counts until the end of the next.
func (r pairRule) timeToFree() time.Duration {
	refill := r.period
	if r.policy.Algorithm == ratelimit.AlgorithmSliding {
		refill *= 2
	}
	return max(refill, r.policy.Lockout)
}

// A pair is two rules on one key, and the times of its requests.
type pair struct {
	*fixture
	random     *rand.Rand
	key        string
	rules      [2]pairRule
	runsSentAt []time.Time
	admitted   []time.Time
}

func runPairs(f *fixture, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 1))
	for i := range pairsPerSeed {
		p := &pair{fixture: f, random: random, key: strconv.Itoa(i)}
		p.rules = [2]pairRule{randomPairRule(random, "a"), randomPairRule(random, "b")}
		f.use(policies{"default.a": p.rules[0].policy, "default.b": p.rules[1].policy})

		p.sendRandomRequests()
		p.wantNothingForgiven()
		p.wantNobodyStuck()
	}
}

// request makes one request under a rule.
func (p *pair) request(rule pairRule) {
	if p.allow(check{Plan: rule.plan, Key: p.key}).Allowed {
		p.admitted = append(p.admitted, p.now())
	}
}

// sendRandomRequests sends runs of requests under one rule or the other, with pauses
// that are parts of either one's period.
func (p *pair) sendRandomRequests() {
	for sent := 0; sent < callsPerPair; {
		rule := pick(p.random, p.rules[:]...)
		p.runsSentAt = append(p.runsSentAt, p.now())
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
// pace: it gives its limit back at each edge, even to a key that came just before it.
func (p *pair) mostAdmitted(from, to time.Time) float64 {
	var largest, atFastestPace, rounding float64
	freedAtEdge := map[time.Time]float64{}
	for _, rule := range p.rules {
		tokens := float64(rule.policy.Burst)
		largest = max(largest, tokens)
		if rule.policy.Algorithm == ratelimit.AlgorithmSliding {
			rounding = 0.5 // It admits a request up to half a token early.
		}
		if !rule.hasEdges() {
			atFastestPace = max(atFastestPace, tokens*float64(to.Sub(from))/float64(rule.period))
			continue
		}
		// Only the edge that follows a request can free anything.
		for _, at := range p.runsSentAt {
			edge := limit{Policy: rule.policy}.windowEnd(at)
			if edge.After(from) && !edge.After(to) {
				freedAtEdge[edge] = max(freedAtEdge[edge], tokens)
			}
		}
	}

	most := largest + atFastestPace + rounding
	for _, tokens := range freedAtEdge {
		most += tokens
	}
	return most + 1e-9
}

// wantNobodyStuck spends all that there is, and goes on asking under each rule in turn.
// Refusals must not delay the key: within one refill, it is admitted again. Left alone for
// as long, it is as good as new.
func (p *pair) wantNobodyStuck() {
	for _, rule := range p.rules {
		for range rule.policy.Burst {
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
		d := p.peek(check{Plan: rule.plan, Key: p.key})
		if d.Remaining != d.Limit {
			p.Errorf("after %v alone, %+v under\n%v", longest, d, p.limiter.Policies())
		}
	}
}
