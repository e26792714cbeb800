package ratelimit

import (
	"container/list"
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// waitLines holds the callers of Wait, in one line for each set of buckets. A
// bucket is known by its hash.
type waitLines struct {
	count    atomic.Int32 // of lines; spares the lock while nobody waits
	mu       sync.Mutex
	byID     map[uint64]*waitLine
	byBucket map[uint64]map[*waitLine]bool
}

type waitLine struct {
	id      uint64
	waiters list.List
	owed    map[uint64]int64 // the waiters' costs, by bucket
	left    int              // how many have left
	resting atomic.Bool      // the first is asleep, so it has spent nothing
}

type waiter struct {
	line  *waitLine
	place *list.Element
	costs map[uint64]int64
	ahead map[uint64]int64 // the line's owed and left when this one joined
	left  int
	wake  chan struct{} // signalled only when it is first
}

func lineID(ops []driver.Op) (id uint64) {
	for i := range ops {
		if op := &ops[i]; !op.Rule.DryRun {
			id += op.Rule.Hash(op.Key)
		}
	}
	return id
}

func (ls *waitLines) hasLine(ops []driver.Op) bool {
	if ls.count.Load() == 0 {
		return false
	}
	id := lineID(ops)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byID[id] != nil
}

func (ls *waitLines) join(ops []driver.Op) (w *waiter, first bool) {
	w = &waiter{costs: map[uint64]int64{}, wake: make(chan struct{}, 1)}
	for i := range ops {
		if op := &ops[i]; !op.Rule.DryRun {
			w.costs[op.Rule.Hash(op.Key)] = op.Cost
		}
	}
	id := lineID(ops)
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.line = ls.byID[id]; w.line == nil {
		w.line, first = ls.open(id, w.costs), true
	}
	w.place, w.ahead, w.left = w.line.waiters.PushBack(w), maps.Clone(w.line.owed), w.line.left
	for bucket, cost := range w.costs {
		w.line.owed[bucket] += cost
	}
	return w, first
}

func (ls *waitLines) open(id uint64, buckets map[uint64]int64) *waitLine {
	if ls.count.Add(1) == 1 { // new maps, since old ones keep their largest size
		ls.byID, ls.byBucket = map[uint64]*waitLine{}, map[uint64]map[*waitLine]bool{}
	}
	line := &waitLine{id: id, owed: map[uint64]int64{}}
	ls.byID[id] = line
	for bucket := range buckets {
		if ls.byBucket[bucket] == nil {
			ls.byBucket[bucket] = map[*waitLine]bool{}
		}
		ls.byBucket[bucket][line] = true
	}
	return line
}

func (ls *waitLines) leave(w *waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := w.line
	wasFirst := line.waiters.Front() == w.place
	line.waiters.Remove(w.place)
	line.left++
	for bucket, cost := range w.costs {
		line.owed[bucket] -= cost
	}
	if line.waiters.Len() > 0 {
		if wasFirst {
			line.wakeFirst()
		}
		return
	}
	ls.count.Add(-1)
	delete(ls.byID, line.id)
	for bucket := range w.costs {
		if delete(ls.byBucket[bucket], line); len(ls.byBucket[bucket]) == 0 {
			delete(ls.byBucket, bucket)
		}
	}
}

// ahead returns what those ahead of w have yet to spend, at the least, and a number
// that changes whenever one of them may have spent it.
func (ls *waitLines) ahead(w *waiter) (costs map[uint64]int64, version int) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	line := w.line
	if line.left != w.left {
		return nil, -1
	}
	costs = maps.Clone(w.ahead)
	if line.resting.Load() {
		return costs, 0
	}
	for bucket, cost := range line.first().costs {
		costs[bucket] -= cost
	}
	return costs, 1
}

// wakeAll has the first of every line try again.
func (ls *waitLines) wakeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, line := range ls.byID {
		line.wakeFirst()
	}
}

// wakeFor is wakeAll for the lines that wait on the ops' buckets.
func (ls *waitLines) wakeFor(ops []driver.Op) {
	if ls.count.Load() == 0 {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range ops {
		for line := range ls.byBucket[ops[i].Rule.Hash(ops[i].Key)] {
			line.wakeFirst()
		}
	}
}

func (line *waitLine) first() *waiter { return line.waiters.Front().Value.(*waiter) }

func (line *waitLine) wakeFirst() {
	select {
	case line.first().wake <- struct{}{}:
	default:
	}
}

func (w *waiter) sleep(ctx context.Context, timeout <-chan time.Time) error {
	select {
	case <-w.wake:
	case <-timeout:
	case <-ctx.Done():
	}
	return ctx.Err()
}
