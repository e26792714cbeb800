// Package redisstore shares a limiter's usage between processes through Redis or
// Valkey: one node, Sentinel, Cluster or Ring.
//
//	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(redisstore.New(client, "my-service")))
//
// A decision is one round trip, on the server's clock. Concurrent calls travel
// together.
package redisstore

import (
	"context"
	"fmt"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

const (
	// lanes is how many batches may be under way at once.
	lanes = 2

	// The batcher times a batch, so the client's own timeout only has to end one that
	// was given up. It is this many times the store's.
	clientTimeoutFactor = 30

	// maxCrossSlotTries is how often a call is sent, at most, if the server says that
	// its keys are in different slots.
	maxCrossSlotTries = 3
)

// A Store is a ratelimit.Store on Redis. It is safe for concurrent use, and needs
// no closing: the client stays yours.
type Store struct {
	client    redis.UniversalClient
	namespace string
	clock     func() time.Time // nil means the server's
	batcher   driver.Batcher

	// sharded is set if one script can't reach the keys of different callers.
	sharded atomic.Bool
}

// An Option configures a [Store].
type Option func(*Store)

// WithTimeout sets how long the server may be silent before a call fails, whatever
// the client's own options. The default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	require(timeout >= time.Millisecond, "WithTimeout(%v): pass at least time.Millisecond", timeout)
	return func(s *Store) { s.batcher.Timeout = timeout }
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
	require(!isNil(client), "New: the client is nil; pass one")
	err := driver.CheckNamespace(namespace)
	require(err == nil, "New: %v", err)

	s := &Store{
		client:    client,
		namespace: namespace,
		batcher:   driver.Batcher{Timeout: driver.DefaultTimeout, Lanes: lanes},
	}
	for _, opt := range opts {
		require(opt != nil, "New: an option is nil; leave it out")
		opt(s)
	}
	s.batcher.Digest = func(_, key string) [16]byte { return driver.Digest(namespace, key) }

	if node, single := client.(*redis.Client); single {
		s.batcher.Send = s.sender(node.WithTimeout(clientTimeoutFactor * s.batcher.Timeout))
	} else {
		s.batcher.Send = s.sender(client)
		s.sharded.Store(true)
	}
	return s
}

// isNil reports whether client is nil or holds a nil pointer.
func isNil(client redis.UniversalClient) bool {
	if client == nil {
		return true
	}
	value := reflect.ValueOf(client)
	return value.Kind() == reflect.Pointer && value.IsNil()
}

// require panics with the message unless ok is true.
func require(ok bool, format string, args ...any) {
	if !ok {
		panic("redisstore: " + fmt.Sprintf(format, args...))
	}
}

// Traits tells the limiter about the store.
func (s *Store) Traits() driver.Traits {
	type location struct {
		client    redis.UniversalClient
		namespace string
	}
	return driver.Traits{Location: location{client: s.client, namespace: s.namespace}, Now: s.clock}
}

// Do implements ratelimit.Store. If the action or an algorithm is newer than this
// module, it sends nothing and returns an error that wraps [driver.ErrUnsupported].
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if err := checkScriptKnows(action, ops); err != nil {
		return fmt.Errorf("redisstore: %w", err)
	}

	for tries := 1; ; tries++ {
		err := s.route(ctx, action, ops)
		if err == nil {
			return nil
		}
		if !redis.HasErrorPrefix(err, "CROSSSLOT") || tries == maxCrossSlotTries {
			return fmt.Errorf("redisstore: %w", err)
		}
		// What looked like one node is a hosted cluster behind one address. The script
		// didn't run, so it is safe to send the call again.
		s.sharded.Store(true)
	}
}

// route performs a call in one script if it can, and otherwise key by key.
func (s *Store) route(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if s.sharded.Load() && hasSeveralKeys(ops) {
		return s.doByKey(ctx, action, ops)
	}
	return s.batcher.Do(ctx, action, ops)
}

func anyRefuses(ops []driver.Op) bool {
	for i := range ops {
		if ops[i].Refuses() {
			return true
		}
	}
	return false
}
