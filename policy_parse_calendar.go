package ratelimit

import (
	"regexp"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/calendar"
)

// monthsIn holds the units that follow the calendar.
var monthsIn = map[string]int{
	"mo": 1, "month": 1, "months": 1,
	"y": 12, "yr": 12, "yrs": 12, "year": 12, "years": 12,
}

// atMonths reports whether the words are "month", "3 months" or the like.
func (p *policyParser) atMonths() bool {
	unit := p.words.word
	if p.words.atNumber() {
		unit = newWordScanner(p.words.rest).word
	}
	return monthsIn[unit] != 0
}

func (p *policyParser) months(count int) error {
	n, err := p.numberOrOne()
	if err != nil {
		return err
	}
	if n > maxMonths/monthsIn[p.words.word] {
		return p.words.errorHere("a calendar window lasts at most 10 years")
	}
	months := n * monthsIn[p.words.word]
	p.words.advance()

	p.policy = Monthly(count)
	if months > 1 {
		p.policy.Months = months
	}
	return nil
}

var zoneWord = regexp.MustCompile(`^\S+`)

// in reads "in Europe/Paris".
func (p *policyParser) in() error {
	if p.zone != nil || !p.policy.counts() {
		return p.conflict()
	}
	p.words.advance()

	name := p.words.widen(zoneWord)
	if name == "" {
		return p.words.errorHere(`expected a time zone such as "Europe/Paris"`)
	}
	zone, err := calendar.ParseZone(name)
	if err != nil {
		return err
	}
	p.zone = zone
	p.words.advance()
	return nil
}

// from reads "from 2027-03-15" or "from first request".
func (p *policyParser) from() error {
	if p.start != nil || p.policy.fromFirstRequest || !p.policy.counts() {
		return p.conflict()
	}
	if p.words.skipPhrase(fromFirstRequest) {
		p.policy = p.policy.FromFirstRequest()
		return nil
	}
	p.words.advance()

	start, ok := parseStart(p.words.widen(startWord))
	if !ok {
		return p.words.errorHere(`expected "first request", or a date such as 2027-03-15 or 2027-03-15T09:30`)
	}
	p.start = &start
	p.words.advance()
	return nil
}

var (
	fromFirstRequest = regexp.MustCompile(`^(?i:from[-_\s]*(the[-_\s]+)?first[-_\s]*request)`)
	startWord        = regexp.MustCompile(`^(?i:[\d/.-]+([T ]\d\d?:[\d:.]+(Z|[-+][\d:]+)?)?)`)
)

// A typedStart is a start as it was written, before any zone is known.
type typedStart struct {
	time      time.Time // in UTC if it has no offset
	hasOffset bool
}

func parseStart(text string) (_ typedStart, ok bool) {
	text = strings.ReplaceAll(strings.ToUpper(text), " ", "T")
	for _, timeOfDay := range []string{"", "T15:04", "T15:04:05"} {
		for _, offset := range []string{"", "Z07:00", "Z0700", "Z07", "Z07:00:00"} {
			if t, err := time.Parse("2006-1-2"+timeOfDay+offset, text); err == nil {
				return typedStart{time: t, hasOffset: offset != ""}, true
			}
		}
	}
	return typedStart{}, false
}

// applyCalendar gives the policy its zone and start, which may have come in either order.
func (p *policyParser) applyCalendar() {
	if p.start == nil {
		if p.zone != nil {
			p.policy = p.policy.In(p.zone)
		}
		return
	}

	zone := p.zone
	if zone == nil {
		_, offset := p.start.time.Zone()
		zone = calendar.FixedZone(offset)
	}
	if p.start.hasOffset {
		p.policy = p.policy.From(p.start.time.In(zone))
	} else {
		p.policy = p.policy.From(calendar.FirstReaches(p.start.time, zone))
	}
}
