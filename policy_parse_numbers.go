package ratelimit

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/meter"
)

// duration reads "minute", "15 min", "1h30m" or, as Go prints one, "1m0s". The result is never 0.
func (p *policyParser) duration() (time.Duration, error) {
	first := *p.words
	startsWithUnit := !p.words.atNumber()
	var total, previousUnit time.Duration
	for {
		amount, err := p.amount()
		if err != nil {
			return 0, err
		}

		unit, ok := lookUpUnit(p.words.word)
		if !ok {
			return 0, p.words.errorHere("expected a unit such as s, minute, hour or day; month and year are only for a limit, and stand alone")
		}
		if previousUnit != 0 && unit >= previousUnit {
			return 0, p.words.errorHere(`units must get smaller, as in "1h30m"; is a word such as "lockout" missing?`)
		}
		micros := amount.Mul(amount, big.NewRat(unit.Microseconds(), 1))
		if micros.Cmp(big.NewRat((meter.MaxSpan-total).Microseconds(), 1)) > 0 {
			return 0, p.words.errorHere("that is over 100 years")
		}
		if !micros.IsInt() {
			return 0, p.words.errorHere("that is no whole number of microseconds")
		}
		p.words.advance()

		total += time.Duration(micros.Num().Int64()) * time.Microsecond
		previousUnit = unit
		if !p.words.atNumber() || p.words.atLimit() {
			break
		}
		if startsWithUnit {
			return 0, p.words.errorHere(`two times in a row; is a word such as "lockout" missing? To add them up, write "1m30s"`)
		}
	}
	if total == 0 {
		return 0, first.errorHere("expected a time above 0")
	}
	return total, nil
}

var decimalAmount = regexp.MustCompile(`^\d{1,16}(\.\d{1,9})?$`)

// amount reads how many of a unit there are, which is 1 if no number is written.
func (p *policyParser) amount() (*big.Rat, error) {
	if !p.words.atNumber() {
		return big.NewRat(1, 1), nil
	}
	if !decimalAmount.MatchString(p.words.word) || dottedThousands.MatchString(p.words.word) {
		return nil, p.words.errorHere(`expected a number in digits alone, such as "90" or "1.5"`)
	}
	whole, fraction, _ := strings.Cut(p.words.word, ".")
	amount, _ := new(big.Rat).SetString(whole + "." + fraction + "0") // The point keeps "010" from being octal.
	p.words.advance()
	return amount, nil
}

// numberOrOne reads a number if there is one, and otherwise returns 1.
func (p *policyParser) numberOrOne() (int, error) {
	if !p.words.atNumber() {
		return 1, nil
	}
	return p.number()
}

// number reads a whole number that is at least 1, such as "250" or "10k".
func (p *policyParser) number() (int, error) {
	n, err := strconv.Atoi(p.words.word)
	if !p.words.atNumber() || err != nil || n < 1 || int64(n) > meter.MaxLimit {
		return 0, p.words.errorHere("expected a whole number from 1 to 2^40, in digits alone")
	}
	p.words.advance()

	if p.words.word != "k" {
		return n, nil
	}
	if int64(n) > meter.MaxLimit/1000 {
		return 0, p.words.errorHere("that is above 2^40")
	}
	p.words.advance()
	return n * 1000, nil
}
