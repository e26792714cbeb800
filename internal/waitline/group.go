package waitline

import (
	"hash/maphash"
	"maps"
)

// A group is the waiters who need the same limits. They are served strictly in order,
// so what the earlier ones need tells a newcomer the least that it has to wait.
type group struct {
	id      groupID
	members int
	owed    Costs // by all of the members
	asking  Costs // by those who are asking the store, and may have been charged already
	// progress changes whenever a member may have spent its tokens.
	progress Progress
}

// A groupID is a sum of hashes of limits, so their order doesn't matter.
type groupID uint64

var limitSeed = maphash.MakeSeed()

// A Progress is how far a group has moved.
type Progress struct {
	asks       int
	departures int
}

// A member is one waiter's part in its group.
type member struct {
	group    *group
	costs    Costs
	isAsking bool

	// These are the group's when the waiter joined.
	owedAhead        Costs
	departuresBefore int
}

func groupIDOf(costs Costs) (id groupID) {
	for limit := range costs {
		id += groupID(maphash.Comparable(limitSeed, limit))
	}
	return id
}

func (ls *Lines) joinGroup(costs Costs) member {
	id := groupIDOf(costs)
	g := ls.groups[id]
	if g == nil {
		g = &group{id: id, owed: Costs{}, asking: Costs{}}
		ls.groups[id] = g
	}

	m := member{group: g, costs: costs, owedAhead: maps.Clone(g.owed), departuresBefore: g.progress.departures}
	g.members++
	g.owed.add(costs)
	return m
}

func (ls *Lines) leaveGroup(m *member) {
	m.endAsking()
	g := m.group
	g.progress.departures++
	g.owed.subtract(m.costs)
	g.members--
	if g.members == 0 {
		delete(ls.groups, g.id)
	}
}

func (m *member) beginAsking() {
	m.isAsking = true
	m.group.asking.add(m.costs)
	m.group.progress.asks++
}

func (m *member) endAsking() {
	if m.isAsking {
		m.isAsking = false
		m.group.asking.subtract(m.costs)
	}
}

// Ahead returns what those ahead of the waiter have yet to spend, at the least. That
// holds for as long as the Progress stays the same.
func (w *Waiter) Ahead() (Costs, Progress) {
	w.lines.mu.Lock()
	defer w.lines.mu.Unlock()
	g := w.member.group
	if g.progress.departures != w.member.departuresBefore {
		return nil, g.progress
	}
	ahead := maps.Clone(w.member.owedAhead)
	ahead.subtract(g.asking)
	return ahead, g.progress
}

func (costs Costs) add(other Costs) {
	for limit, cost := range other {
		costs[limit] += cost
	}
}

func (costs Costs) subtract(other Costs) {
	for limit, cost := range other {
		costs[limit] -= cost
	}
}
