package redisstore_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

func newCluster(t *testing.T, n int) ([]*testserver.Process, redis.UniversalClient) {
	nodes, addrs := testserver.Cluster(t, n)
	return nodes, closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
}

// newRing returns a Ring that notices a dead shard quickly.
func newRing(t *testing.T, n int) ([]*testserver.Process, redis.UniversalClient) {
	var shards []*testserver.Process
	for range n {
		shards = append(shards, testserver.Redis(t))
	}
	options := &redis.RingOptions{Addrs: ringAddrs(shards), HeartbeatFrequency: 50 * time.Millisecond, DialerRetries: 1}
	return shards, closing(t, redis.NewRing(options))
}

func ringAddrs(shards []*testserver.Process) map[string]string {
	addrs := map[string]string{}
	for i, shard := range shards {
		addrs[fmt.Sprint("shard", i)] = shard.Addr
	}
	return addrs
}

// keysOn returns n keys that the store says are on the server.
func keysOn(t *testing.T, store *redisstore.Store, server *testserver.Process, n int) []string {
	t.Helper()
	used(t, store, quota("q", 1), "") // A cluster client learns its slots on first use.
	var keys []string
	for i := 0; len(keys) < n; i++ {
		if i == 1000*n {
			t.Fatalf("no keys are on %s", server.Addr)
		}
		if key := fmt.Sprint("k", i); store.Traits().ShardOf(key) == server.Addr {
			keys = append(keys, key)
		}
	}
	return keys
}

var faults = map[string]func(*testserver.Process){
	"killed": (*testserver.Process).Kill,
	"frozen": func(server *testserver.Process) { server.Signal(syscall.SIGSTOP) },
}

func TestOneNodeThatIsDownFailsOnlyItsOwnKeys(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T, int) ([]*testserver.Process, redis.UniversalClient){
		"cluster": newCluster,
		"ring":    newRing,
	} {
		for name, fault := range faults {
			t.Run(kind+" "+name, func(t *testing.T) {
				t.Parallel()
				nodes, client := start(t, 2)
				store := redisstore.New(client, "app", redisstore.WithTimeout(time.Second))
				rule := quota("q", 1000)
				lost := keysOn(t, store, nodes[0], 20)
				healthy := keysOn(t, store, nodes[1], 20)
				is(t, "before", take(store, rule, lost...), applied)
				equal(t, "keys on the first node", nodes[0].CLI("DBSIZE"), "20")

				fault(nodes[0])
				var failing sync.WaitGroup
				for _, key := range lost {
					failing.Go(func() { equal(t, "a lost key fails", take(store, rule, key) != nil, true) })
				}
				for range 10 {
					var wg sync.WaitGroup
					for _, key := range healthy {
						wg.Go(func() {
							start := time.Now()
							is(t, "a healthy key", take(store, rule, key), applied)
							tookUnder(t, "a healthy key", start, 700*time.Millisecond)
						})
					}
					wg.Wait()
				}
				failing.Wait()
			})
		}
	}
}

func TestShardOfUsesNoNetwork(t *testing.T) {
	server := testserver.Redis(t)
	store := redisstore.New(closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})), "app")
	server.Signal(syscall.SIGSTOP)

	start := time.Now()
	equal(t, "the shard", store.Traits().ShardOf("k"), "no known master")
	tookUnder(t, "ShardOf", start, time.Second)
	equal(t, "one server has shards", redisstore.New(newClient(t, server.Addr), "app").Traits().ShardOf != nil, false)
}

func TestARingDoesNotMoveTheKeysOfADeadShard(t *testing.T) {
	shards, client := newRing(t, 3)
	store := redisstore.New(client, "app", patient)
	rule := quota("q", 1)
	keys := keysOn(t, store, shards[0], 20)
	is(t, "spending", take(store, rule, keys...), applied)
	shards[0].CLI("SAVE")

	shards[0].Kill()
	testserver.Eventually(t, 10*time.Second, "the Ring notices", func() bool { return client.(*redis.Ring).Len() == 2 })
	for _, key := range keys {
		is(t, "take", take(store, rule, key), notApplied)
		equal(t, "the shard", store.Traits().ShardOf(key), shards[0].Addr)
	}

	shards[0].Start()
	for _, key := range keys {
		equal(t, "used", used(t, store, rule, key), 1)
	}
}

func TestARingIsFollowedAfterSetAddrs(t *testing.T) {
	for name, change := range map[string]func(shards []*testserver.Process, added *testserver.Process) []*testserver.Process{
		"a shard is removed": func(shards []*testserver.Process, _ *testserver.Process) []*testserver.Process {
			return shards[:1]
		},
		"a shard is added": func(shards []*testserver.Process, added *testserver.Process) []*testserver.Process {
			return append(shards, added)
		},
	} {
		t.Run(name, func(t *testing.T) {
			shards, client := newRing(t, 2)
			store := redisstore.New(client, "app", patient)
			shards = change(shards, testserver.Redis(t))
			client.(*redis.Ring).SetAddrs(ringAddrs(shards))

			for i := range 100 {
				is(t, "take", take(store, quota("q", 1), fmt.Sprint(i)), applied)
			}
			for _, shard := range shards {
				equal(t, "a shard is empty", shard.CLI("DBSIZE") == "0", false)
			}
		})
	}
}

// followsFailover fails a master, and checks how soon after promoted is true the store decides.
// Meanwhile it calls four times a second, as a limiter's probe does.
func followsFailover(t *testing.T, store *redisstore.Store, key string, fail func(), promoted func() bool) {
	rule := quota("q", 1000)
	used(t, store, rule, key)
	fail()

	var promotedAt time.Time
	var wg sync.WaitGroup
	wg.Go(func() {
		for !promoted() && t.Context().Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
		promotedAt = time.Now()
	})
	testserver.Eventually(t, 30*time.Second, "the store decides again", func() bool {
		time.Sleep(250 * time.Millisecond)
		return store.Do(context.Background(), driver.Take, opsOn(rule, key)) == nil
	})
	wg.Wait()
	tookUnder(t, "following the failover", promotedAt, 2*time.Second)
	t.Logf("followed %v after the promotion", time.Since(promotedAt))
}

func isMaster(t *testing.T, server *testserver.Process) func() bool {
	client := newClient(t, server.Addr)
	return func() bool { return strings.Contains(client.Info(t.Context(), "replication").Val(), "role:master") }
}

func TestAClusterFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const quickFailover = "cluster-node-timeout 1000"
			masters, addrs := testserver.Cluster(t, 3, quickFailover)
			replica := testserver.ClusterReplica(t, masters, quickFailover)
			store := redisstore.New(closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs})), "app")
			key := keysOn(t, store, masters[0], 1)[0]

			followsFailover(t, store, key, func() { fault(masters[0]) }, isMaster(t, replica))
			equal(t, "the shard", store.Traits().ShardOf(key), replica.Addr)
		})
	}
}

func TestAFailoverIsFollowedWhileTheClientsReloadIsStuck(t *testing.T) {
	t.Parallel()
	masters, addrs := testserver.Cluster(t, 1)
	replica := testserver.ClusterReplica(t, masters)
	var reloads sync.RWMutex
	client := closing(t, redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs}))
	client.OnNewNode(func(node *redis.Client) {
		node.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
			if cmd.Name() == "cluster" {
				reloads.RLock()
				defer reloads.RUnlock()
			}
			return next(ctx, cmd)
		}))
	})

	followsFailover(t, redisstore.New(client, "app"), "k", func() {
		reloads.Lock()
		t.Cleanup(reloads.Unlock)
		masters[0].Signal(syscall.SIGSTOP)
		replica.CLI("CLUSTER", "FAILOVER", "TAKEOVER")
	}, isMaster(t, replica))
}

func TestASentinelFailoverIsFollowed(t *testing.T) {
	t.Parallel()
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master, replica, sentinel := testserver.WatchedPair(t)
			options := &redis.FailoverOptions{MasterName: "main", SentinelAddrs: []string{sentinel.Addr}}
			store := redisstore.New(closing(t, redis.NewFailoverClient(options)), "app")
			followsFailover(t, store, "k", func() { fault(master) }, isMaster(t, replica))
		})
	}
}
