// Package redisstore shares a limiter's usage between processes through Redis or
// Valkey: one node, Sentinel, Cluster or Ring.
//
//	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(redisstore.New(client, "my-service")))
//
// A decision is one round trip, on the server's clock. Concurrent calls travel
// together, and a refusal is remembered locally for up to 250 ms.
package redisstore

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/batch"
)

// A Store is a ratelimit.Store on Redis. It is safe for concurrent use, and needs
// no closing: the client stays yours.
type Store struct {
	namespace string
	clock     func() time.Time // nil means the server's
	queue     batch.Queue
	refusals  refusals
	// sharded is set if one script can't reach the keys of different callers.
	sharded atomic.Bool
}

// An Option configures a [Store].
type Option func(*Store)

// WithTimeout sets how long the server may be silent before a call fails, whatever
// the client's own options. The default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	require(timeout >= time.Millisecond, "WithTimeout(%v): pass at least time.Millisecond", timeout)
	return func(s *Store) { s.queue.Timeout = timeout }
}

// WithClock takes the time from now, usually time.Now, for servers that refuse TIME
// in a script. Limits are then only as exact as the processes' clocks agree.
func WithClock(now func() time.Time) Option {
	require(now != nil, "WithClock: the function is nil; pass time.Now")
	return func(s *Store) { s.clock = now }
}

// New returns a store whose keys start with namespace. Processes share limits if
// they use the same one. It doesn't contact the server, and panics on a nil client
// or a namespace that is empty, over 128 printable ASCII characters, or has braces.
func New(client redis.UniversalClient, namespace string, opts ...Option) *Store {
	value := reflect.ValueOf(client)
	require(client != nil && (value.Kind() != reflect.Pointer || !value.IsNil()), "New: the client is nil; pass one")
	err := batch.CheckNamespace(namespace)
	require(err == nil, "New: %v", err)

	s := &Store{namespace: namespace, queue: batch.Queue{Timeout: batch.DefaultTimeout, Lanes: 2}}
	for _, opt := range opts {
		require(opt != nil, "New: an option is nil; leave it out")
		opt(s)
	}
	s.refusals.init(s.clock)
	if node, single := client.(*redis.Client); single {
		// The queue times a batch; the client's timeout only ends one that was given up.
		s.queue.Send = s.sender(node.WithTimeout(30 * s.queue.Timeout))
		s.queue.SendNow = s.sender(node.WithTimeout(s.queue.Timeout))
	} else {
		s.queue.Send = s.sender(client)
		s.sharded.Store(true)
	}
	return s
}

func require(ok bool, format string, args ...any) {
	if !ok {
		panic("redisstore: " + fmt.Sprintf(format, args...))
	}
}

// Do implements ratelimit.Store.
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	for tries := 1; ; tries++ {
		var err error
		if s.sharded.Load() && slices.ContainsFunc(ops, func(op driver.Op) bool { return op.Key != ops[0].Key }) {
			err = s.doByKey(ctx, action, ops)
		} else {
			err = s.doAtOnce(ctx, action, ops)
		}
		if err == nil {
			return nil
		}
		if !redis.HasErrorPrefix(err, "CROSSSLOT") || tries == 3 {
			return fmt.Errorf("redisstore: %w", err)
		}
		// Hosted clusters hide behind one address. The script didn't run.
		s.sharded.Store(true)
	}
}

// doAtOnce performs a call whose keys one script can reach.
func (s *Store) doAtOnce(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if action == driver.Peek {
		return s.queue.Do(ctx, action, ops)
	}
	if action == driver.Adjust || action == driver.Reset {
		defer s.refusals.invalidate(ops)
		return s.queue.Do(ctx, action, ops)
	}
	asked, answered := s.refusals.recall(ops)
	if answered && (action == driver.Decline || refuses(ops)) {
		return nil
	}
	if err := s.queue.Do(ctx, action, ops); err != nil {
		return err
	}
	s.refusals.record(ops, asked, action == driver.Decline || refuses(ops))
	return nil
}

func refuses(ops []driver.Op) bool {
	for i := range ops {
		if ops[i].Refuses() {
			return true
		}
	}
	return false
}
