package redisstore

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// A master that keeps failing has its successor looked for this often.
	searchInterval = 200 * time.Millisecond

	// A replica has this many timeouts to say whether it has been promoted.
	timeoutsForSearch = 5

	// A successor is used for this long. By then the client has reloaded its map of slots.
	successorLifetime = 30 * time.Second
)

// A clusterClient is a *redis.ClusterClient, or a type that embeds one.
type clusterClient interface {
	redis.UniversalClient
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ForEachSlave(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// A cluster is the topology of a Redis Cluster. Each master has a queue of its own, so that
// one that is down holds up no other. Commands still go through the cluster client, which
// follows redirections.
type cluster struct {
	shardedByTag
	store   *Store
	client  clusterClient
	masters serverSet

	// unknown takes the calls for which the client has no master yet, or knows it to be down.
	unknown *server

	searches   sync.Map // the servers whose successors are being looked for
	successors sync.Map // from a master's server to that of the replica that took its place
}

func newCluster(store *Store, client clusterClient) *cluster {
	c := &cluster{store: store, client: client}
	c.unknown = newServer(store, "no known master", client, nil)
	c.masters.newServer = func(node *redis.Client) *server {
		return newServer(store, node.Options().Addr, client, newPool(node))
	}
	c.masters.currentNodes = func() []*redis.Client { return knownNodes(client.ForEachMaster) }
	return c
}

// knownNodes lists the nodes that forEach visits, without using the network.
func knownNodes(forEach func(context.Context, func(context.Context, *redis.Client) error) error) []*redis.Client {
	var mu sync.Mutex
	var nodes []*redis.Client
	_ = forEach(ended, func(_ context.Context, node *redis.Client) error { // it fails if none are known
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return nil
	})
	return nodes
}

func (c *cluster) serverFor(tag string) *server {
	node, err := c.client.MasterForKey(ended, tag)
	if err != nil {
		return c.unknown
	}
	master := c.masters.of(node)
	if successor, replaced := c.successors.Load(master); replaced {
		return successor.(*server)
	}
	return master
}

// failed follows a failover. The client doesn't by itself, when a command that it may not
// retry fails.
func (c *cluster) failed(failed *server, tag string) {
	c.client.ReloadState(context.Background())

	for master, successor := range c.successors.Range {
		if successor == failed {
			c.successors.CompareAndDelete(master, successor)
			return
		}
	}

	// With a ClusterSlots function, the nodes needn't know which slots are theirs.
	if failed == c.unknown || c.client.Options().ClusterSlots != nil {
		return
	}
	_, searching := c.searches.LoadOrStore(failed, true)
	if !searching {
		go c.findSuccessor(failed, tag)
	}
}

// findSuccessor asks every replica whether it has taken the master's place. The client's own
// reload isn't enough: it asks one node at a time, and waits for seconds if it picks the one
// that has gone silent.
func (c *cluster) findSuccessor(master *server, tag string) {
	var wg sync.WaitGroup
	for _, replica := range knownNodes(c.client.ForEachSlave) {
		wg.Go(func() {
			if c.isMasterOf(replica, tag) {
				c.appoint(master, replica)
			}
		})
	}
	wg.Wait()
	time.AfterFunc(searchInterval, func() { c.searches.Delete(master) })
}

// isMasterOf deletes a key that never exists, which only the master of its slot accepts.
func (c *cluster) isMasterOf(node *redis.Client, tag string) bool {
	limit := timeoutsForSearch * c.store.timeout
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return node.WithTimeout(limit).Del(ctx, c.store.key(tag, "#master")).Err() == nil
}

// appoint sends the master's calls straight to the replica, for a while.
func (c *cluster) appoint(master *server, replica *redis.Client) {
	successor := newServer(c.store, replica.Options().Addr, replica, newPool(replica))
	c.successors.Store(master, successor)
	time.AfterFunc(successorLifetime, func() { c.successors.CompareAndDelete(master, successor) })
}
