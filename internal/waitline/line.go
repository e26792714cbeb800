package waitline

import "time"

// A line is a heap of places, with the earliest waiter's first. It is a heap because a
// waiter who comes from another line keeps its seniority.
type line struct {
	places []*place
	tokens int64 // the sum of their costs
	// isSought is set if a caller has come for this limit since its first waiter began to ask.
	isSought bool
}

// A place is one waiter's part in one line.
type place struct {
	waiter *Waiter
	index  int
	cost   int64
	// inWave lets the waiter ask though it isn't first, until it is refused.
	inWave bool
	// mayHold is how long the waiter may keep this place while another limit holds it up.
	// That is 0, unless it gave the place up once and this limit then refused it again: two
	// busy limits could pass it back and forth for ever. It may then hold the place for as
	// long as it had to wait for it.
	mayHold time.Duration
}

func (l *line) first() *Waiter { return l.places[0].waiter }

// owed returns the tokens that the line has yet to spend. A waiter who is asking the store may
// have been charged already.
func (l *line) owed() int64 {
	if l.first().member.isAsking {
		return l.tokens - l.places[0].cost
	}
	return l.tokens
}

func (l *line) Len() int { return len(l.places) }

func (l *line) Less(i, j int) bool { return l.places[i].waiter.ticket < l.places[j].waiter.ticket }

func (l *line) Swap(i, j int) {
	l.places[i], l.places[j] = l.places[j], l.places[i]
	l.places[i].index = i
	l.places[j].index = j
}

func (l *line) Push(x any) {
	p := x.(*place)
	p.index = len(l.places)
	l.places = append(l.places, p)
	l.tokens += p.cost
}

func (l *line) Pop() any {
	last := len(l.places) - 1
	p := l.places[last]
	l.places[last] = nil
	l.places = l.places[:last]
	l.tokens -= p.cost
	return p
}
