package ratelimit

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/time/rate"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/textfile"
)

// ParsePolicies reads policies from a flag, an environment variable or a file, one
// a line or separated by ";":
//
//	default   = 100/minute burst 20
//	report    = 5/s burst 10 cost 5
//	daily     = 1000/day fixed
//	daily.pro = unlimited
//	credits   = 50000/month
//	search    = 60/30s sliding dry-run
//	login     = 5/15m lockout 15m fail-closed  # or fail-open, or fail-local
//
// Letter case, spaces, "per" for "/", and the spelling of units (ms, s, sec,
// minutes, h, day, week) make no difference. Names come back in lower case. An
// error names the line and the word.
func ParsePolicies(text string) (Policies, error) {
	policies := Policies{}
	for number, line := range textfile.Lines(text) {
		for entry := range strings.SplitSeq(line, ";") {
			if err := policies.addEntry(strings.TrimSpace(entry)); err != nil {
				return nil, fmt.Errorf("ratelimit: line %d: %w", number, err)
			}
		}
	}
	if len(policies) == 0 {
		return nil, errors.New(`ratelimit: no policies in the text; write one such as "default = 100/minute"`)
	}
	return policies, nil
}

func (policies Policies) addEntry(entry string) error {
	if entry == "" {
		return nil
	}
	typed, text, found := strings.Cut(entry, "=")
	if typed = strings.TrimSpace(typed); !found || typed == "" {
		return fmt.Errorf(`%.64q: write a name, "=" and a limit, such as "default = 100/minute"`, entry)
	}
	if validateName(typed) != nil || strings.ContainsAny(typed, ` "'`) {
		return fmt.Errorf("%.64q: a name is one word of at most 128 ASCII characters, with no quotes", typed)
	}
	name := strings.ToLower(typed)
	if _, repeated := policies[name]; repeated {
		return fmt.Errorf("%q: this name is used twice; remove one", typed)
	}
	policy, err := parsePolicy(text)
	if err != nil {
		return fmt.Errorf("policy %q: %w", typed, err)
	}
	policies[name] = policy
	return nil
}

// UnmarshalText reads one policy, such as "100/minute burst 20", in the form of
// [ParsePolicies]. On an error p is unchanged.
func (p *Policy) UnmarshalText(text []byte) error {
	policy, err := parsePolicy(string(text))
	if err != nil {
		return fmt.Errorf("ratelimit: %w", err)
	}
	*p = policy
	return nil
}

var (
	// A word is a number, a setting of two parts, letters, or any other character.
	policyWord = regexp.MustCompile(`^(?i:[-+]?\d[\d.,_]*|(dry|fail)[-_\s]*\pL+|\pL[-_\pL]*|.)`)
	// "1.000" is a thousand to some readers.
	decimal, thousands = regexp.MustCompile(`^\d+\.\d+$`), regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`)
)

var units = map[string]time.Duration{
	"us": time.Microsecond, "µs": time.Microsecond, "microsecond": time.Microsecond,
	"ms": time.Millisecond, "millisecond": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": oneDay, "day": oneDay, "w": 7 * oneDay, "week": 7 * oneDay,
}

const oneDay = 24 * time.Hour

// A policyParser reads words until its first error, and nothing after it.
type policyParser struct {
	typed, word string // the next word, as typed and in lower case; "" at the end
	rest        string
	err         error
}

func (p *policyParser) advance() {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	p.typed = policyWord.FindString(p.rest)
	p.word, p.rest = strings.ToLower(p.typed), p.rest[len(p.typed):]
}

func (p *policyParser) accept(word string) bool {
	found := p.word == word
	if found {
		p.advance()
	}
	return found
}

func (p *policyParser) fail(advice string) {
	switch {
	case p.err != nil:
	case p.typed == "":
		p.err = fmt.Errorf("the text ends early: %s", advice)
	default:
		p.err = fmt.Errorf("%.64q: %s", p.typed, advice)
	}
	p.typed, p.word, p.rest = "", "", ""
}

func (p *policyParser) number() int {
	n, err := strconv.Atoi(p.word)
	if err != nil || n < 1 || int64(n) > driver.MaxLimit {
		p.fail("expected a whole number from 1 to 2^40, in digits alone")
	}
	p.advance()
	return n
}

func (p *policyParser) atNumber() bool { return p.word != "" && p.word[0]-'0' <= 9 }

// duration reads "minute", "15 min" or "1h30m".
func (p *policyParser) duration() (total time.Duration) {
	for last := time.Duration(0); p.err == nil && (last == 0 || p.atNumber()); {
		n := 1
		if p.atNumber() {
			n = p.number()
		}
		unit := units[p.word]
		if unit == 0 && len(p.word) > 2 {
			unit = units[strings.TrimSuffix(p.word, "s")]
		}
		if unit == 0 {
			p.fail("expected a unit such as s, minute, hour or day, or one calendar month")
		} else if last != 0 && unit >= last {
			p.fail(`units must get smaller, as in "1h30m"; is a word such as "lockout" missing?`)
		} else if time.Duration(n) > (driver.MaxSpan-total)/unit {
			p.fail("that is over 100 years")
		}
		total, last = total+time.Duration(n)*unit, unit
		p.advance()
	}
	return total
}

func parsePolicy(text string) (Policy, error) {
	p := policyParser{rest: text}
	p.advance()
	policy, period := Policy{Rate: rate.Inf}, time.Duration(0)
	if !p.accept("unlimited") {
		policy, period = p.limit()
	}
	if p.settings(&policy, period); p.err != nil {
		return Policy{}, p.err
	}
	return policy, policy.validate()
}

// limit reads "100/minute" as a bucket, and "100/month". A rate with a fraction
// leaves the burst 0.
func (p *policyParser) limit() (policy Policy, period time.Duration) {
	count, _ := strconv.ParseFloat(p.word, 64)
	if decimal.MatchString(p.word) && count <= driver.MaxRate && !thousands.MatchString(p.word) && strings.Contains(strings.ToLower(p.rest), "burst") {
		p.advance()
	} else {
		if !p.atNumber() {
			p.fail(`expected a limit such as "100/minute", or "unlimited"`)
		} else if strings.Contains(p.word, ".") {
			p.fail(`write whole numbers, as in "1000/day" or "1/2s"`)
		}
		policy.Burst = p.number()
	}
	if !p.accept("/") && !p.accept("per") {
		p.fail(`expected "/" or "per", as in "100/minute"`)
	}
	if p.word == "1" && strings.HasPrefix(strings.ToLower(strings.TrimSpace(p.rest)), "month") {
		p.advance()
	}
	if p.accept("month") || p.accept("months") {
		return Monthly(policy.Burst), 0
	}
	period = p.duration()
	policy.Rate = ratePer(count, period)
	return policy, period
}

var failModes = map[string]FailMode{"faillocal": FailLocal, "failopen": FailOpen, "failclosed": FailClosed}

func (p *policyParser) settings(policy *Policy, period time.Duration) {
	given := map[string]bool{}
	// once passes over a setting's word, unless one of its group came before.
	once := func(group string, applies bool) {
		if given[group] || !applies {
			p.fail("this repeats or contradicts what stands before it")
		}
		given[group] = true
		p.advance()
	}
	for p.word != "" {
		word := strings.Join(strings.FieldsFunc(p.word, func(r rune) bool { return !unicode.IsLetter(r) }), "")
		switch word {
		case "burst":
			once("algorithm", period > 0)
			policy.Burst = p.number()
		case "fixed":
			if once("algorithm", !policy.unlimited()); period > 0 {
				policy.Algorithm, policy.Rate, policy.Period = AlgorithmFixed, 0, period
			}
		case "sliding":
			once("algorithm", period > 0)
			policy.Algorithm, policy.Rate, policy.Period = AlgorithmSliding, 0, period
		case "cost":
			once(word, true)
			policy.Cost = p.number()
		case "lockout":
			once(word, true)
			policy.Lockout = p.duration()
		case "dryrun":
			once(word, true)
			policy.DryRun = true
		case "faillocal", "failopen", "failclosed":
			once("fail", true)
			policy.OnStoreError = failModes[word]
		default:
			p.fail("expected burst, cost, fixed, sliding, lockout, dry-run, fail-local, fail-open or fail-closed")
		}
	}
}
