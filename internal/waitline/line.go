package waitline

import "time"

// A line is a heap of places, with the earliest waiter's first. It is a heap because a
// waiter who comes from another line keeps its seniority.
type line []*place

// A place is one waiter's part in one line.
type place struct {
	waiter *Waiter
	index  int
	// mayHold is how long the waiter may keep this place while another limit holds it up.
	// That is 0, unless it gave the place up once and this limit then refused it again: two
	// busy limits could pass it back and forth for ever. It may then hold the place for as
	// long as it had to wait for it.
	mayHold time.Duration
}

func (l *line) first() *Waiter { return (*l)[0].waiter }

func (l *line) Len() int { return len(*l) }

func (l *line) Less(i, j int) bool { return (*l)[i].waiter.ticket < (*l)[j].waiter.ticket }

func (l *line) Swap(i, j int) {
	places := *l
	places[i], places[j] = places[j], places[i]
	places[i].index = i
	places[j].index = j
}

func (l *line) Push(x any) {
	p := x.(*place)
	p.index = len(*l)
	*l = append(*l, p)
}

func (l *line) Pop() any {
	places := *l
	last := len(places) - 1
	p := places[last]
	places[last] = nil
	*l = places[:last]
	return p
}
