package memory

import (
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	// refusalLife is how long a refusal is repeated without the shared store. Other
	// processes can only have spent more meanwhile, unless they refunded or reset.
	refusalLife = 250 * time.Millisecond

	// At most 32,768 states are noted in all.
	refusalsPerShard = 128
)

// A refusal notes that a state was part of a call that the shared store has just refused.
type refusal struct {
	heard     time.Duration // on the mirror's elapsed clock
	storeTime int64         // of the answer, from the very server that has the state
	wasCause  bool          // this state had no room
}

// noteRefusal needs the lock of the answer's shard to be held.
func (m *Mirror) noteRefusal(answer Answer, latest *latestChange) {
	refusals := &m.refusals[answer.ID%maxShards]
	// A refund that overlapped with the call may have come after it in the store.
	if !answer.InRefusal || latest.freedTicket > answer.Ticket {
		if len(*refusals) > 0 && answer.Action != driver.Peek {
			delete(*refusals, answer.ID)
		}
		return
	}

	// A full shard starts again, which costs each of its keys one more round trip.
	if *refusals == nil || len(*refusals) >= refusalsPerShard {
		*refusals = map[ID]refusal{}
	}
	(*refusals)[answer.ID] = refusal{heard: m.elapsed(), storeTime: answer.Op.Now, wasCause: answer.Op.Refuses()}
}

// StillRefuses reports whether the shared store has just refused these states, and would
// again. If so, the ops have their outcome. It lets a flood be answered without the store.
func (m *Mirror) StillRefuses(ops []driver.Op, ids []ID) bool {
	refuses := false
	for i, id := range ids {
		op := &ops[i]
		noted, found := m.loadRefused(id, op)
		if !found {
			return false
		}
		age := m.elapsed() - noted.heard
		if age < 0 || age >= refusalLife {
			return false
		}
		driver.Apply(driver.Decline, ops[i:i+1], noted.storeTime+int64(age))
		if op.Changed {
			return false // Usage moves to this rule by now, which the store must save.
		}
		refuses = refuses || noted.wasCause && op.Refuses()
	}
	return refuses
}

// loadRefused gives the op its state, if that has a refusal noted.
func (m *Mirror) loadRefused(id ID, op *driver.Op) (noted refusal, found bool) {
	shard := m.states.shardOf(id)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	noted, found = m.refusals[id%maxShards][id]
	if found {
		shard.table.Load(uint64(id), stateOf(op))
	}
	return noted, found
}
