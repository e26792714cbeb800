package redisstore

import (
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	refusalLife = 250 * time.Millisecond
	// At most 32,768 states are remembered, in about 5 MB.
	refusalShards, refusalsPerShard = 64, 512
)

// refusals remembers the states that refused a call, so that a flood is answered
// without the server. Other processes can only have spent more since, unless they
// refunded or reset, which is why the memory is short.
type refusals struct {
	now    func() time.Duration
	shards [refusalShards]refusalShard
}

type refusalShard struct {
	mu            sync.Mutex
	byHash        map[uint64]refusal
	invalidatedAt time.Duration
}

type refusal struct {
	rule         *driver.Rule // SetPolicies makes new ones
	state        driver.State
	serverTime   int64
	asked, heard time.Duration
}

func (r *refusals) init(clock func() time.Time) {
	start := time.Now()
	if r.now = func() time.Duration { return time.Since(start) }; clock != nil {
		r.now = func() time.Duration { return time.Duration(clock().UnixNano()) }
	}
}

func (r *refusals) lock(op *driver.Op) (*refusalShard, uint64) {
	hash := op.Rule.Hash(op.Key)
	shard := &r.shards[hash%refusalShards]
	shard.mu.Lock()
	return shard, hash
}

// recall answers the ops as a Decline would, if it remembers them all. It also
// returns the time, for record.
func (r *refusals) recall(ops []driver.Op) (now time.Duration, answered bool) {
	now = r.now()
	for i := range ops {
		shard, hash := r.lock(&ops[i])
		known := shard.byHash[hash]
		shard.mu.Unlock()
		if known.rule != ops[i].Rule || now-known.asked >= refusalLife || known.heard-now > refusalLife {
			return now, false
		}
		ops[i].State = known.state
		driver.Apply(driver.Decline, ops[i:i+1], known.serverTime+int64(max(0, now-known.heard)))
	}
	return now, true
}

// record notes the server's answer to ops that were sent at the time asked.
func (r *refusals) record(ops []driver.Op, asked time.Duration, refused bool) {
	var heard time.Duration
	if refused {
		heard = r.now()
	}
	for i := range ops {
		op := &ops[i]
		shard, hash := r.lock(op)
		// A refund that overlapped with the call may have come after it on the server.
		if !refused || shard.invalidatedAt >= asked {
			delete(shard.byHash, hash)
		} else {
			if shard.byHash == nil || len(shard.byHash) >= refusalsPerShard {
				shard.byHash = map[uint64]refusal{}
			}
			shard.byHash[hash] = refusal{op.Rule, op.State, op.Now, asked, heard}
		}
		shard.mu.Unlock()
	}
}

func (r *refusals) invalidate(ops []driver.Op) {
	now := r.now()
	for i := range ops {
		shard, hash := r.lock(&ops[i])
		delete(shard.byHash, hash)
		shard.invalidatedAt = max(shard.invalidatedAt, now)
		shard.mu.Unlock()
	}
}
