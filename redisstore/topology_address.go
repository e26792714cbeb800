package redisstore

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// The reach is tested again after recheckInterval, since what is behind an address can
	// change. After a failure, that is retryInterval.
	recheckInterval = time.Minute
	retryInterval   = time.Second

	// A test passes by chance if all its keys are on one shard. With 128 keys, that is one
	// time in a million even if one shard holds 90% of all keys.
	testKeys = 128

	// A test's keys are deleted at once, but those that went to the wrong shard must expire.
	markScript   = `for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', 10000) end return 1`
	unmarkScript = `return redis.call('DEL', KEYS[1])`

	// The batcher times a batch, so the client's own timeout only has to end one that
	// was given up. It is this many times the store's.
	clientTimeoutFactor = 30
)

// oneAddress is the topology of a client that shows no shards. There may be some all the
// same, behind a proxy that sends a script to its first key's shard and reports no error. So
// this tests what one script reaches, and assumes the least until it knows.
type oneAddress struct {
	store      *Store
	server     *server
	candidates []reach       // widest first
	firstTest  chan struct{} // closed when the first test has ended, or has taken a timeout

	mu       sync.Mutex
	known    reach
	testing  bool
	testedAt time.Time
	interval time.Duration // from testedAt until the next test
}

func newOneAddress(store *Store) *oneAddress {
	a := &oneAddress{store: store, firstTest: make(chan struct{}), known: reachesOneKey}
	if node, plain := store.client.(*redis.Client); plain {
		a.server = newServer(store, "", node.WithTimeout(clientTimeoutFactor*store.timeout), newPool(node))
		a.candidates = []reach{reachesAll, reachesOneTag, reachesOneKey}
	} else {
		// An unknown type may wrap a Ring, which passes any test while it is down to one shard.
		a.server = newServer(store, "", store.client, &pool{client: store.client, size: 1, pipelineSize: 1})
		a.candidates = []reach{reachesOneTag, reachesOneKey}
	}
	return a
}

func (a *oneAddress) serverFor(string) *server { return a.server }

func (a *oneAddress) failed(*server, string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.interval = retryInterval
}

// reach also starts a test in the background, if one is due.
func (a *oneAddress) reach() reach {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.testing && time.Since(a.testedAt) >= a.interval {
		a.testing = true
		go a.test(a.testedAt.IsZero())
	}
	return a.known
}

// awaitReach waits for the first test, so that on one server no call is split without need.
func (a *oneAddress) awaitReach(ctx context.Context) reach {
	select {
	case <-a.firstTest:
		return a.reach()
	default:
	}

	a.reach()
	select {
	case <-a.firstTest:
	case <-ctx.Done():
	}
	return a.reach()
}

func (a *oneAddress) test(first bool) {
	if first {
		release := sync.OnceFunc(func() { close(a.firstTest) })
		defer release()
		timer := time.AfterFunc(a.store.timeout, release)
		defer timer.Stop()
	}
	found, conclusive := a.findReach()

	a.mu.Lock()
	defer a.mu.Unlock()
	a.testing = false
	a.testedAt = time.Now()
	a.interval = retryInterval
	if conclusive {
		a.known = found
		a.interval = recheckInterval
	}
}

// findReach returns the widest reach that passes its test. If none does, the server is down
// or full. It doesn't matter how a test fails, as each proxy has its own way to refuse.
func (a *oneAddress) findReach() (found reach, conclusive bool) {
	ctx, cancel := context.WithTimeout(context.Background(), clientTimeoutFactor*a.store.timeout)
	defer cancel()
	passes := func(r reach) bool { return a.reachesAllOf(ctx, a.keysToTest(r)) }

	widest := slices.IndexFunc(a.candidates, passes)
	if widest < 0 {
		return 0, false
	}
	// The wider ones may have failed only because the server was just coming back.
	if wider := slices.IndexFunc(a.candidates[:widest], passes); wider >= 0 {
		return a.candidates[wider], true
	}
	return a.candidates[widest], true
}

// keysToTest returns new keys that one script of that reach must all reach.
func (a *oneAddress) keysToTest(r reach) []string {
	tag := rand.Text()
	keys := make([]string, testKeys)
	for i := range keys {
		if r == reachesAll {
			tag = rand.Text()
		}
		// The random end spreads the keys, if the proxy hashes the whole of each.
		keys[i] = a.store.key(tag, "#reach-"+rand.Text())
	}
	if r == reachesOneKey {
		return keys[:1]
	}
	return keys
}

// reachesAllOf writes the keys with one script, and reports whether each is then found by a
// script of its own.
func (a *oneAddress) reachesAllOf(ctx context.Context, keys []string) bool {
	pipe := a.server.client.Pipeline()
	pipe.Eval(ctx, markScript, keys)
	for _, key := range keys {
		pipe.Eval(ctx, unmarkScript, []string{key})
	}
	results, err := pipe.Exec(ctx)
	if err != nil {
		return false
	}

	missed := func(result redis.Cmder) bool { return result.(*redis.Cmd).Val() != int64(1) }
	return !slices.ContainsFunc(results, missed)
}
