package main

import (
	"context"

	"github.com/ratelimit/ratelimit"
)

const manyKeys = 10_000

// A load is the traffic of a row on a shared store.
type load struct {
	name    string
	calls   int
	callers int // 0 means 1
	keys    int
	perHour int // each key's limit
	refused bool
	leased  bool // whether our policy is
}

func (l load) row(warmUp int, contenders ...contender) row {
	return row{
		name:       l.name,
		warmUp:     warmUp,
		calls:      l.calls,
		callers:    l.callers,
		refused:    l.refused,
		contenders: contenders,
	}
}

// A decideFunc asks a shared store about one key.
type decideFunc func(ctx context.Context, key string) (allowed bool)

// contender times a decideFunc on the load's keys in turn. Each caller has a context
// that can be cancelled, as a request's can.
func (l load) contender(name string, newDecide func(*round) decideFunc) contender {
	setUp := func(r *round) func() call {
		decide := newDecide(r)
		keys := shuffledKeys(l.keys, 1)
		return func() call {
			ctx, cancel := context.WithCancel(background)
			r.Cleanup(cancel)
			return func(i int) bool { return decide(ctx, keys[i%len(keys)]) }
		}
	}
	return contender{name: name, setUp: setUp}
}

// ours is this library on a store. It fails closed, so that no timed call can have been
// decided by the fallback.
func (l load) ours(newStore func(*round) ratelimit.Store) contender {
	return l.contender("ratelimit", func(r *round) decideFunc {
		policy := ratelimit.PerHour(l.perHour)
		policy.OnStoreError = ratelimit.FailClosed
		policy.Leased = l.leased
		limiter := must(ratelimit.NewLimiter(ratelimit.Policies{"default": policy}, ratelimit.WithStore(newStore(r))))
		return func(ctx context.Context, key string) bool {
			return must(limiter.Allow(ctx, ratelimit.Check{Key: key})).Allowed
		}
	})
}
