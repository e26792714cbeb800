package redisstore

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A topology knows where keys live: at one address, on a Cluster or on a Ring.
type topology interface {
	// serverFor returns the server that holds a tag's keys, without using the network.
	serverFor(tag string) *server

	// reach returns which keys one script is known to reach.
	reach() reach

	// awaitReach is like reach, but first gives the topology a moment to find out.
	awaitReach(ctx context.Context) reach

	// failed notes that a server seems to be down, as a call on tag found.
	failed(server *server, tag string)
}

func newTopology(store *Store) topology {
	switch client := store.client.(type) {
	case clusterClient:
		return newCluster(store, client)
	case ringClient:
		return newRing(store, client)
	default:
		return newOneAddress(store)
	}
}

// shardedByTag is the reach of a client that picks a server by a key's tag.
type shardedByTag struct{}

func (shardedByTag) reach() reach { return reachesOneTag }

func (shardedByTag) awaitReach(context.Context) reach { return reachesOneTag }

// ended is a context that has ended. It makes go-redis answer from what it knows already.
var ended = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// A serverSet has a server for each node of a Cluster or a Ring.
type serverSet struct {
	newServer    func(node *redis.Client) *server
	currentNodes func() []*redis.Client

	byNode sync.Map // from *redis.Client to *server
}

// of returns the node's server.
func (s *serverSet) of(node *redis.Client) *server {
	found, known := s.byNode.Load(node)
	if !known {
		s.forgetPastNodes()
		found, _ = s.byNode.LoadOrStore(node, s.newServer(node))
	}
	return found.(*server)
}

// forgetPastNodes keeps the set from growing as nodes are replaced.
func (s *serverSet) forgetPastNodes() {
	current := s.currentNodes()
	for node := range s.byNode.Range {
		if !slices.Contains(current, node.(*redis.Client)) {
			s.byNode.Delete(node)
		}
	}
}
