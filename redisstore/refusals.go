package redisstore

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	refusalLife = 250 * time.Millisecond

	// At most 32,768 states are remembered, in about 5 MB.
	refusalShards    = 64
	refusalsPerShard = 512
)

// The hashes are seeded, so clients can't choose keys that collide.
var (
	keySeed    = maphash.MakeSeed()
	policySeed = maphash.MakeSeed()
)

// refusals remembers the states that refused a call, so that a flood is answered
// without the server. Other processes can only have spent more since, unless they
// refunded or reset, which is why the memory is short.
type refusals struct {
	// now reads this process's clock, as the time since some fixed moment. Every
	// time.Duration in this file's structs is such a reading.
	now    func() time.Duration
	shards [refusalShards]refusalShard
}

type refusalShard struct {
	mu            sync.Mutex
	byHash        map[uint64]refusal
	invalidatedAt time.Duration // when this process last adjusted or reset one of the shard's keys
}

// A refusal is one state as the server left it when it refused a call.
type refusal struct {
	rule       *driver.Rule
	state      driver.State
	serverTime int64         // the server's clock when it decided
	asked      time.Duration // when the call was sent
	heard      time.Duration // when the reply came
}

// init sets the clock. A nil clock means the monotonic one.
func (r *refusals) init(clock func() time.Time) {
	if clock != nil {
		r.now = func() time.Duration { return time.Duration(clock().UnixNano()) }
		return
	}
	start := time.Now()
	r.now = func() time.Duration { return time.Since(start) }
}

// locate returns the shard for the op's state, and the state's hash within it. One
// key's policies share a shard.
func (r *refusals) locate(op *driver.Op) (shard *refusalShard, hash uint64) {
	keyHash := maphash.String(keySeed, op.Key)
	policyHash := maphash.String(policySeed, op.Rule.Name)
	return &r.shards[keyHash%refusalShards], keyHash ^ policyHash
}

// recall answers the ops as a Decline would, if it remembers them all. It also returns
// the time, to pass to remember if the server has to be asked.
func (r *refusals) recall(ops []driver.Op) (now time.Duration, remembered bool) {
	now = r.now()
	for i := range ops {
		op := &ops[i]
		shard, hash := r.locate(op)
		shard.mu.Lock()
		known := shard.byHash[hash]
		shard.mu.Unlock()

		// SetPolicies makes new rules, so it ends every refusal at once.
		if known.rule != op.Rule || known.stale(now) {
			return now, false
		}
		op.State = known.state
		serverNow := known.serverTime + int64(max(0, now-known.heard))
		driver.Apply(driver.Decline, ops[i:i+1], serverNow)
		if op.Changed {
			return now, false // Usage moves to this rule by now, which the server must save.
		}
	}
	return now, true
}

func (r *refusal) stale(now time.Duration) bool {
	tooOld := now-r.asked >= refusalLife
	clockSteppedBack := r.heard-now > refusalLife
	return tooOld || clockSteppedBack
}

// remember notes the states of a call that was sent at the time asked, and refused.
func (r *refusals) remember(ops []driver.Op, asked time.Duration) {
	heard := r.now()
	for i := range ops {
		op := &ops[i]
		shard, hash := r.locate(op)
		shard.put(hash, refusal{rule: op.Rule, state: op.State, serverTime: op.Now, asked: asked, heard: heard})
	}
}

func (s *refusalShard) put(hash uint64, latest refusal) {
	s.mu.Lock()
	defer s.mu.Unlock()

	// A refund that overlapped with the call may have come after it on the server.
	if s.invalidatedAt >= latest.asked {
		delete(s.byHash, hash)
		return
	}
	// A full shard starts again, which costs each of its keys one more round trip.
	if s.byHash == nil || len(s.byHash) >= refusalsPerShard {
		s.byHash = map[uint64]refusal{}
	}
	s.byHash[hash] = latest
}

// forget drops the states of a call that the server allowed, as they are out of date.
func (r *refusals) forget(ops []driver.Op) {
	for i := range ops {
		shard, hash := r.locate(&ops[i])
		shard.mu.Lock()
		delete(shard.byHash, hash)
		shard.mu.Unlock()
	}
}

// invalidate drops the states of a call that may have made room. It also keeps the
// refusals of calls that are still under way from being remembered.
func (r *refusals) invalidate(ops []driver.Op) {
	now := r.now()
	for i := range ops {
		shard, hash := r.locate(&ops[i])
		shard.mu.Lock()
		delete(shard.byHash, hash)
		shard.invalidatedAt = max(shard.invalidatedAt, now)
		shard.mu.Unlock()
	}
}
