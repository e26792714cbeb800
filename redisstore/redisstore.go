// Package redisstore keeps a limiter's usage in Redis or Valkey, so that all the replicas of a
// service enforce one limit. It takes a go-redis client for one node, Sentinel, Cluster or Ring.
//
//	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"})
//	store := redisstore.New(client, "my-service")
//	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
//
// Processes share limits if they use the same namespace, here "my-service". [New] doesn't
// contact the server. To find a wrong address or password at start-up, call the limiter's Ping.
//
// A decision is one round trip, and goes by the server's clock. Concurrent decisions travel
// together. On a Cluster or a Ring, a decision about several keys takes a round trip for each.
//
// While the server is down, each process by default carries on from the usage that it last saw,
// and adds what it admits to Redis afterwards. A policy's OnStoreError changes that.
//
// Every key in Redis expires by itself. One that Redis evicts or loses gives its client a fresh
// limit, so leave the server enough memory. The repository's docs/redis.md covers ACLs,
// failover and hosted services.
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

// A Store is a ratelimit.Store on Redis. It is safe for concurrent use, and needs
// no closing: the client stays yours.
type Store struct {
	client    redis.UniversalClient
	namespace string
	timeout   time.Duration
	clock     func() time.Time // nil means the server's
	topology  topology

	// serverLead is by how many nanoseconds the server's clock was ahead, when a calendar last
	// showed it to be far from this process's.
	serverLead atomic.Int64
}

// An Option configures a [Store].
type Option func(*Store)

// WithTimeout sets how long the server may be silent before a call fails, whatever
// the client's own options. The default is 100 ms.
func WithTimeout(timeout time.Duration) Option {
	require(timeout >= time.Millisecond, "WithTimeout(%v): pass at least time.Millisecond", timeout)
	return func(s *Store) { s.timeout = timeout }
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

	s := &Store{client: client, namespace: namespace, timeout: driver.DefaultTimeout}
	for _, opt := range opts {
		require(opt != nil, "New: an option is nil; leave it out")
		opt(s)
	}
	s.topology = newTopology(s)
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
	traits := driver.Traits{Location: location{client: s.client, namespace: s.namespace}, Now: s.clock}
	if _, single := s.topology.(*oneAddress); !single {
		traits.ShardOf = func(key string) string { return s.topology.serverFor(s.tag(key)).name }
	}
	return traits
}

// Do implements ratelimit.Store. Its errors say what became of the call; see
// [driver.ErrNotApplied]. If the action or an algorithm is newer than this module, it sends
// nothing and returns an error that wraps [driver.ErrUnsupported].
func (s *Store) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if err := checkScriptKnows(action, ops); err != nil {
		return fmt.Errorf("redisstore: %w", err)
	}
	if len(ops) == 0 {
		return nil
	}

	const usualOps = 2 // this many are copied on the stack
	tagged := s.appendTagged(make([]driver.Op, 0, usualOps), ops)
	if err := s.route(ctx, action, tagged); err != nil {
		untagLateReply(err, ops)
		return fmt.Errorf("redisstore: %w", err)
	}
	untag(ops, tagged)
	return nil
}

// route performs a call in one script if that reaches all its keys, and otherwise in parts.
func (s *Store) route(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if len(ops) > 1 {
		reach := s.topology.awaitReach(ctx)
		if !reach.covers(ops) {
			return s.doInParts(ctx, action, ops, reach)
		}
	}
	return s.doInOneScript(ctx, action, ops)
}

func (s *Store) doInOneScript(ctx context.Context, action driver.Action, ops []driver.Op) error {
	tag := ops[0].Key
	server := s.topology.serverFor(tag)
	err := server.batcher.Do(ctx, action, ops)
	if err != nil && !callerGaveUp(ctx, err) && !serverIsUp(err) {
		s.topology.failed(server, tag)
	}
	return err
}
