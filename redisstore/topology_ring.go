package redisstore

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

// A ringClient is a *redis.Ring, or a type that embeds one.
type ringClient interface {
	redis.UniversalClient
	Options() *redis.RingOptions
	Len() int
	GetShardClients() []*redis.Client
	GetShardClientForKey(key string) (*redis.Client, error)
}

// A ring is the topology of a Ring. Each shard has a queue of its own.
//
// A Ring gives the keys of a shard that is down to the others, where every quota would be
// fresh. So this works out each key's home, the shard that has it when all are up, and fails
// the calls that the Ring would send elsewhere.
type ring struct {
	shardedByTag
	client ringClient
	shards serverSet

	// none takes the calls while the Ring has no shard for them.
	none *server

	homeHash redis.ConsistentHash     // over the names of all the shards
	homes    map[string]*redis.Client // by name

	// reshaped is set once SetAddrs has changed the shards. A Ring doesn't tell their new
	// names, so homes can no longer be worked out.
	reshaped atomic.Bool
}

func newRing(store *Store, client ringClient) *ring {
	options := client.Options()
	r := &ring{
		client:   client,
		none:     newServer(store, "no known shard", client, nil),
		homeHash: options.NewConsistentHash(slices.Collect(maps.Keys(options.Addrs))),
		homes:    map[string]*redis.Client{},
	}
	for _, shard := range client.GetShardClients() {
		for name, addr := range options.Addrs {
			if addr == shard.Options().Addr {
				r.homes[name] = shard
			}
		}
	}

	r.shards.newServer = func(shard *redis.Client) *server {
		server := newServer(store, shard.Options().Addr, client, newPool(shard))
		server.checkRoute = r.checkRoute
		return server
	}
	r.shards.currentNodes = func() []*redis.Client {
		return slices.AppendSeq(client.GetShardClients(), maps.Values(r.homes))
	}
	return r
}

func (r *ring) serverFor(tag string) *server {
	if home := r.abandonedHome(tag); home != nil {
		return r.shards.of(home)
	}
	shard, err := r.client.GetShardClientForKey(tag)
	if err != nil {
		return r.none
	}
	return r.shards.of(shard)
}

// failed has nothing to do, as a Ring watches its shards itself.
func (*ring) failed(*server, string) {}

// abandonedHome returns the tag's home if the Ring has taken the tag from it, and otherwise nil.
func (r *ring) abandonedHome(tag string) *redis.Client {
	allAreUp := r.client.Len() >= len(r.client.Options().Addrs)
	if allAreUp || r.reshaped.Load() {
		return nil
	}
	home := r.homes[r.homeHash.Get(tag)]
	shard, _ := r.client.GetShardClientForKey(tag) // nil if all are down
	if shard == home {
		return nil
	}
	return home
}

// checkRoute returns an error if the Ring would send the tag away from a home that is down.
func (r *ring) checkRoute(tag string) error {
	home := r.abandonedHome(tag)
	if home == nil {
		return nil
	}
	if r.shardsHaveChanged() {
		r.reshaped.Store(true)
		return nil
	}
	return fmt.Errorf("%w: the Ring's shard at %s doesn't answer PING", driver.ErrNotApplied, home.Options().Addr)
}

// shardsHaveChanged reports whether SetAddrs has added or removed a shard.
func (r *ring) shardsHaveChanged() bool {
	firstAddrs := slices.Collect(maps.Values(r.client.Options().Addrs))
	for _, shard := range r.client.GetShardClients() {
		if !slices.Contains(firstAddrs, shard.Options().Addr) {
			return true
		}
	}

	// A Ring closes the client of a shard that it removes.
	for _, home := range r.homes {
		if errors.Is(home.Ping(ended).Err(), redis.ErrClosed) {
			return true
		}
	}
	return false
}
