package waitline

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/memory"
)

// watchInterval is how often sleepers' limits are read. With the time for which a
// store may remember a refusal, it stays under a second.
const watchInterval = 500 * time.Millisecond

// A PeekFunc performs a driver.Peek. ids[i] names the state of ops[i].
type PeekFunc func(ctx context.Context, ops []driver.Op, ids []memory.ID) error

// A watch notices tokens that another process has freed, by a Reset or a refund. It reads
// the limits of all sleepers together, which costs far fewer calls than if each asked.
type watch struct {
	sleepers map[*Waiter]sleeper
	running  bool // a timer is set, or a round is under way
	// endRound is called when the last waiter leaves, so that no Peek outlives it.
	endRound context.CancelFunc
}

type sleeper struct {
	waiter *Waiter
	rule   *driver.Rule
	key    string
	cost   int64
	state  memory.ID
}

// startWatching needs the lock to be held.
func (ls *Lines) startWatching(w *Waiter, refusal Refusal) {
	if ls.Peek == nil || refusal.Wait <= watchInterval {
		return
	}
	op := &refusal.Op
	ls.watch.sleepers[w] = sleeper{waiter: w, rule: op.Rule, key: op.Key, cost: op.Cost, state: refusal.State}
	if !ls.watch.running {
		ls.watch.running = true
		time.AfterFunc(watchInterval, ls.watchRound)
	}
}

func (ls *Lines) stopWatching(w *Waiter) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.watch.sleepers, w)
}

func (ls *Lines) watchRound() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	ls.mu.Lock()
	ls.watch.endRound = cancel
	all := slices.Collect(maps.Values(ls.watch.sleepers))
	ls.mu.Unlock()

	calls := memory.SplitIntoCalls(all, func(s sleeper) memory.ID { return s.state })
	for _, sleepers := range calls {
		ls.wakeThoseWhoFit(ctx, sleepers)
	}

	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.watch.endRound = nil
	ls.watch.running = len(ls.watch.sleepers) > 0
	if ls.watch.running {
		time.AfterFunc(watchInterval, ls.watchRound)
	}
}

// wakeThoseWhoFit wakes them all if the store fails, since each has a fail mode to follow.
func (ls *Lines) wakeThoseWhoFit(ctx context.Context, sleepers []sleeper) {
	ops := make([]driver.Op, len(sleepers))
	ids := make([]memory.ID, len(sleepers))
	for i, s := range sleepers {
		ops[i] = driver.Op{Rule: s.rule, Key: s.key, Cost: s.cost}
		ids[i] = s.state
	}
	err := ls.Peek(ctx, ops, ids)
	for i, s := range sleepers {
		if err != nil || ops[i].Fits {
			s.waiter.wake()
		}
	}
}
