package memory

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/meter"
)

// A Mirror keeps the states with which a shared store has answered, so that this process
// can carry on from them. It runs on that store's clock, which keeps windows and lockouts
// where the store has them. It is safe for concurrent use.
type Mirror struct {
	states *Store
	// elapsed is a clock that only has to tell how long ago something was.
	elapsed func() time.Duration

	changes atomic.Uint64 // counts every change, and so gives tickets
	// An element of these arrays is guarded by the lock of the shard whose IDs lead to it.
	latest   [16 * maxShards]latestChange
	refusals [maxShards]map[ID]refusal
}

// NewMirror takes over a store, which must have no other use. The shared store's clock may
// be nil, if this process can't read it.
func NewMirror(states *Store, storeClock func() time.Time) *Mirror {
	states.clock.leaveWallClock()
	if storeClock == nil {
		storeClock = time.Now
	}
	start := storeClock()
	return &Mirror{states: states, elapsed: func() time.Duration { return storeClock().Sub(start) }}
}

// Now returns the shared store's time, as far as the mirror can tell.
func (m *Mirror) Now() int64 { return m.states.clock.now() }

// A Ticket marks the moment at which a call set out. Answers can be recorded in another
// order than the store gave them, and the ticket shows which of them overlapped.
type Ticket uint64

// Ticket returns the ticket for a call that is about to be sent.
func (m *Mirror) Ticket() Ticket { return Ticket(m.changes.Load()) }

// A latestChange is the last change to any of the states that share it.
type latestChange struct {
	ticket    Ticket
	id        ID    // 0 for a change that this process made by itself
	storeTime int64 // of the answer

	// These are for the last change that made room: a refund or a reset.
	freedTicket Ticket
	freedID     ID
}

func (m *Mirror) latestOf(id ID) *latestChange { return &m.latest[id%ID(len(m.latest))] }

func makesRoom(action driver.Action, op *driver.Op) bool {
	return action == driver.Reset || action == driver.Adjust && op.Cost < 0
}

// An Answer is what the shared store said of one state.
type Answer struct {
	Ticket Ticket
	Action driver.Action
	Op     *driver.Op
	ID     ID
	// InRefusal is set if the op was part of a Take that the store refused.
	InRefusal bool
	// Partial is set if the state may lack something that the mirror's has.
	Partial bool
	// Late is set for an answer that came after its caller had stopped waiting. It is too old
	// to tell the time by, and may well be partial.
	Late bool
}

// Record keeps the state in an answer, unless the mirror has a later one.
func (m *Mirror) Record(answer Answer) {
	op, id := answer.Op, answer.ID
	if !answer.Late {
		m.states.clock.follow(op.Now)
	}
	shard := m.states.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()

	var held meter.State
	slot := shard.table.Load(uint64(id), &held)
	latest := m.latestOf(id)
	m.noteRefusal(answer, latest)
	if !answer.supersedes(&held, latest) {
		return
	}

	mark := markOf(op.Rule)
	if answer.InRefusal && op.Refuses() {
		mark |= markRefused
	}
	m.states.put(shard, slot, id, answer.Action, op, mark)
	m.noteChange(id, makesRoom(answer.Action, op))
	latest.id = id
	latest.storeTime = op.Now
}

// noteChange needs the lock of the ID's shard to be held.
func (m *Mirror) noteChange(id ID, madeRoom bool) {
	latest := m.latestOf(id)
	latest.ticket = Ticket(m.changes.Add(1))
	latest.id = 0
	if madeRoom {
		latest.freedTicket = latest.ticket
		latest.freedID = id
	}
}

// supersedes reports whether the answer is later than the state that the mirror holds.
func (a *Answer) supersedes(held *meter.State, latest *latestChange) bool {
	freedMeanwhile := latest.freedID == a.ID && latest.freedTicket > a.Ticket
	switch {
	case a.Action == driver.Peek && !a.Op.Rule.Uncounted && held.Shape != 0 && !held.CountsAs(stateOf(a.Op)):
		return false // A Peek shows the state as its rule would leave it, but the store saves nothing.
	case a.Late && freedMeanwhile:
		return false
	case a.Late || a.Partial:
		return a.hasAsMuchAs(held)
	case latest.ticket <= a.Ticket:
		return true // Nothing overlapped with it.
	case latest.id == a.ID && latest.storeTime != a.Op.Now:
		return a.Op.Now > latest.storeTime
	case makesRoom(a.Action, a.Op):
		return true
	case freedMeanwhile:
		return false
	default:
		// The calls of one batch have one time, and each left more spent than the last.
		return a.hasAsMuchAs(held)
	}
}

func (a *Answer) hasAsMuchAs(held *meter.State) bool {
	if held.Shape == 0 {
		return true
	}
	answered := meter.State(a.Op.State)
	if answered.LockedUntil != held.LockedUntil && max(answered.LockedUntil, held.LockedUntil) > a.Op.Now {
		return answered.LockedUntil > held.LockedUntil
	}
	heldNow := *held
	return answered.Advance(a.Op.Now) >= heldNow.Advance(a.Op.Now)
}

// State returns a state as the mirror has it.
func (m *Mirror) State(id ID) (state meter.State) {
	shard := m.states.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.table.Load(uint64(id), &state)
	return state
}

// Do performs a call on the mirror itself, in place of the shared store.
func (m *Mirror) Do(action driver.Action, ops []driver.Op, ids []ID) {
	if action != driver.Peek {
		for i, id := range ids {
			shard := m.states.shardOf(id)
			shard.mu.Lock()
			m.noteChange(id, makesRoom(action, &ops[i]))
			shard.mu.Unlock()
		}
	}
	m.states.Do(action, ops, ids)
}
