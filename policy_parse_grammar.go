package ratelimit

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// parsePolicy reads and validates one policy, which has this grammar:
//
//	policy   = limit { setting }
//	limit    = "unlimited" | "deny" | count [ noun ] ( "/" | "per" ) ( months | duration )
//	         | count ( "rps" | "rpm" | "rph" | "rpd" )
//	count    = number | fraction
//	months   = [ number ] ( "month" | "year" )
//	setting  = "burst" number | "fixed" | "sliding"
//	         | "in" zone | "from" ( date [ time ] | "first request" )
//	         | "cost" number | "lockout" duration | "leased" | "dry-run"
//	         | "fail-local" | "fail-open" | "fail-closed"
//	duration = [ amount ] unit { amount unit }
func parsePolicy(text string) (Policy, error) {
	p := policyParser{words: newWordScanner(text)}
	if err := p.limit(); err != nil {
		return Policy{}, err
	}
	for !p.words.atEnd() {
		if err := p.setting(); err != nil {
			return Policy{}, err
		}
	}
	p.applyCalendar()

	if p.countIsZero {
		return p.policy.denying(), nil
	}
	if err := p.policy.validate(); err != nil {
		return Policy{}, err
	}
	return p.policy, nil
}

// denying returns Deny with the policy's settings.
func (p *Policy) denying() Policy {
	return Policy{denies: true, Cost: p.Cost, Lockout: p.Lockout, DryRun: p.DryRun, OnStoreError: p.OnStoreError}
}

// A policyParser builds a policy by recursive descent. Each method that is named for
// a part of the grammar starts at the first word of that part, and moves past its last.
type policyParser struct {
	words  *wordScanner
	policy Policy

	// period is the limit's duration. It is 0 for "unlimited", "deny" and calendar months.
	period time.Duration
	// countIsZero is set for a limit such as "0/day", which denies.
	countIsZero bool

	// These are nil unless they have been read.
	zone  *time.Location
	start *typedStart

	hasAlgorithm bool // whether "burst", "fixed" or "sliding" has been read
	hasFailMode  bool // whether a "fail-" setting has been read
}

// limit reads "unlimited", "100/month" or "100/minute". The last is a bucket, which
// a setting may turn into a window.
func (p *policyParser) limit() error {
	if p.words.word == "unlimited" {
		p.words.advance()
		p.policy = Policy{Rate: rate.Inf}
		return nil
	}
	if p.words.word == "deny" {
		p.words.advance()
		p.policy = Deny()
		return nil
	}

	count, burst, err := p.count()
	if err != nil {
		return err
	}

	if period, ok := rateAbbreviations[p.words.word]; ok {
		p.words.advance()
		p.useBucket(count, burst, period)
		return nil
	}
	if err := p.per(); err != nil {
		return err
	}
	if p.atMonths() {
		return p.months(burst)
	}

	period, err := p.duration()
	if err != nil {
		return err
	}
	p.useBucket(count, burst, period)
	return nil
}

// per reads what stands between a count and its period, such as "/" or "requests per".
func (p *policyParser) per() error {
	if countedThings[strings.TrimSuffix(p.words.word, "s")] {
		p.words.advance()
	}
	switch p.words.word {
	case "/", "per", "every", "a", "an":
		p.words.advance()
		return nil
	}
	return p.words.errorHere(`expected "/" or "per", as in "100/minute"; write a count in digits, or with "k" for thousands`)
}

func (p *policyParser) useBucket(count float64, burst int, period time.Duration) {
	p.period = period
	p.policy = bucketOf(count, period)
	p.policy.Burst = burst
}

// count reads the number that a limit starts with, and returns the burst that it
// implies. A whole number is its own burst. A fraction implies none, so it is
// accepted only if a "burst" setting follows.
func (p *policyParser) count() (count float64, burst int, err error) {
	if p.words.word == "0" {
		p.words.advance()
		p.countIsZero = true
		return 0, 0, nil
	}

	fraction, isFraction := parseFractionalCount(p.words.word)
	if isFraction && strings.Contains(p.words.lookAhead(), "burst") {
		p.words.advance()
		return fraction, 0, nil
	}

	if !p.words.atNumber() {
		return 0, 0, p.words.errorHere(`expected a limit such as "100/minute", or "unlimited" or "deny"`)
	}
	if strings.Contains(p.words.word, ".") {
		return 0, 0, p.words.errorHere(`write whole numbers, as in "1000/day" or "1/2s"`)
	}
	n, err := p.number()
	if err != nil {
		return 0, 0, err
	}
	return float64(n), n, nil
}

var (
	decimalFraction = regexp.MustCompile(`^\d+\.\d+$`)
	dottedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`)
)

// parseFractionalCount reads a count such as "0.25". It refuses one such as "1.000",
// which is one to some readers and a thousand to others.
func parseFractionalCount(word string) (count float64, ok bool) {
	if !decimalFraction.MatchString(word) || dottedThousands.MatchString(word) {
		return 0, false
	}
	count, err := strconv.ParseFloat(word, 64)
	if err != nil || count > meter.MaxRate {
		return 0, false
	}
	return count, true
}

// setting reads one of the settings that may follow the limit, in any order.
func (p *policyParser) setting() error {
	if p.words.word == "," {
		p.words.advance()
		return nil
	}
	if p.words.atLimit() {
		return p.words.errorHere("a policy has one limit; give each a name of its own, and pass both names to WithPolicy")
	}

	switch p.words.letters() {
	case "burst":
		return p.burst()
	case "fixed":
		return p.fixed()
	case "sliding":
		return p.sliding()
	case "in":
		return p.in()
	case "from", "fromfirst", "fromfirstrequest":
		return p.from()
	case "cost":
		return p.cost()
	case "lockout":
		return p.lockout()
	case "leased":
		return p.leased()
	case "dryrun":
		return p.dryRun()
	case "faillocal":
		return p.failMode(FailLocal)
	case "failopen":
		return p.failMode(FailOpen)
	case "failclosed":
		return p.failMode(FailClosed)
	default:
		return p.words.errorHere(
			"expected burst, cost, fixed, sliding, in, from, lockout, leased, dry-run, fail-local, fail-open or fail-closed")
	}
}

// conflict returns the error for a setting that the limit or an earlier setting rules out.
func (p *policyParser) conflict() error {
	return p.words.errorHere("this repeats or contradicts what stands before it")
}

func (p *policyParser) burst() error {
	if p.hasAlgorithm || p.period == 0 || p.countIsZero {
		return p.conflict()
	}
	p.hasAlgorithm = true
	p.words.advancePastName()

	var err error
	p.policy.Burst, err = p.number()
	return err
}

func (p *policyParser) fixed() error {
	if p.hasAlgorithm || !p.policy.counts() {
		return p.conflict()
	}
	p.hasAlgorithm = true
	p.words.advance()

	// A calendar month is a fixed window already.
	if p.policy.Algorithm != AlgorithmMonthly {
		p.useWindow(AlgorithmFixed)
	}
	return nil
}

func (p *policyParser) sliding() error {
	if p.hasAlgorithm || p.period == 0 {
		return p.conflict()
	}
	p.hasAlgorithm = true
	p.words.advance()

	p.useWindow(AlgorithmSliding)
	return nil
}

// useWindow turns the bucket that limit read into a window of the same count and period.
func (p *policyParser) useWindow(algorithm Algorithm) {
	p.policy.Algorithm = algorithm
	p.policy.Rate = 0
	p.policy.writtenPer = 0
	p.policy.Period = p.period
}

func (p *policyParser) cost() error {
	if p.policy.Cost != 0 {
		return p.conflict()
	}
	p.words.advancePastName()

	var err error
	p.policy.Cost, err = p.number()
	return err
}

func (p *policyParser) lockout() error {
	if p.policy.Lockout != 0 {
		return p.conflict()
	}
	p.words.advancePastName()

	var err error
	p.policy.Lockout, err = p.duration()
	return err
}

func (p *policyParser) leased() error {
	if p.policy.Leased {
		return p.conflict()
	}
	p.words.advance()

	p.policy.Leased = true
	return nil
}

func (p *policyParser) dryRun() error {
	if p.policy.DryRun {
		return p.conflict()
	}
	p.words.advance()

	p.policy.DryRun = true
	return nil
}

func (p *policyParser) failMode(mode FailMode) error {
	if p.hasFailMode {
		return p.conflict()
	}
	p.hasFailMode = true
	p.words.advance()

	p.policy.OnStoreError = mode
	return nil
}
