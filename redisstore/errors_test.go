package redisstore_test

import (
	"bytes"
	"context"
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

func TestAServersRefusalChangesNothingAndSaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		begin, end string
		want       outcome
		says       string
	}{
		"out of memory":   {"CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", overloaded, "OOM"},
		"a replica":       {"REPLICAOF 127.0.0.1 1", "REPLICAOF NO ONE", notApplied, "READONLY"},
		"few replicas":    {"CONFIG SET min-replicas-to-write 1", "CONFIG SET min-replicas-to-write 0", notApplied, "NOREPLICAS"},
		"no EVALSHA":      {"ACL SETUSER default -evalsha", "ACL SETUSER default +evalsha", notApplied, "NOPERM"},
		"no GET":          {"ACL SETUSER default -get", "ACL SETUSER default +get", notApplied, "nothing was changed"},
		"no SET":          {"ACL SETUSER default -set", "ACL SETUSER default +set", notApplied, "nothing was changed"},
		"no TIME":         {"ACL SETUSER default -time", "ACL SETUSER default +time", notApplied, "WithClock"},
		"other keys only": {"ACL SETUSER default resetkeys ~other:*", "ACL SETUSER default allkeys", notApplied, "NOPERM"},
		"no master": {
			"CONFIG SET replica-serve-stale-data no; REPLICAOF 127.0.0.1 1", "REPLICAOF NO ONE", notApplied, "MASTERDOWN",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := testserver.Redis(t)
			store := redisstore.New(newClient(t, server.Addr), "app", patient)
			rule := quota("q", 10)
			is(t, "before", take(store, rule, "k"), applied)

			for command := range strings.SplitSeq(c.begin, ";") {
				server.CLI(strings.Fields(command)...)
			}
			err := take(store, rule, "k")
			is(t, "during", err, c.want)
			contains(t, err, c.says)

			server.CLI(strings.Fields(c.end)...)
			equal(t, "used", used(t, store, rule, "k"), 1)
		})
	}
}

func TestOnlyAKnownRefusalPromisesThatNothingChanged(t *testing.T) {
	relay := testserver.NewRelay(t, testserver.Redis(t).Addr)
	store := redisstore.New(newClient(t, relay.Addr), "app", patient)
	is(t, "before", take(store, quota("q", 10), "k"), applied)

	for reply, want := range map[string]outcome{
		"-LOADING Redis is loading the dataset in memory": notApplied,
		"-CLUSTERDOWN The cluster is down":                notApplied,
		"-NOAUTH Authentication required.":                notApplied,
		"-MISCONF Errors writing to the AOF file":         notApplied,
		"-ERR unknown command 'evalsha'":                  notApplied,
		"-ERR max number of clients reached":              overloaded,
		"-ERR Connection timed out":                       maybeApplied, // twemproxy
		"-upstream failure":                               maybeApplied, // Envoy
		":1":                                              maybeApplied,
		"+OK":                                             maybeApplied,
	} {
		replace := func([]byte) []byte { return []byte(reply + "\r\n") }
		relay.EditReply.Store(&replace)
		is(t, reply, take(store, quota("q", 10), "k"), want)
	}
}

func TestAScriptThatFailsAfterAWritePromisesNothing(t *testing.T) {
	server := testserver.Redis(t)
	store := redisstore.New(newClient(t, server.Addr), "app", patient)
	rule := quota("q", 10)
	ops := opsOn(rule, "charged", "refunded")
	is(t, "take", store.Do(t.Context(), driver.Take, ops), applied)

	server.CLI("ACL", "SETUSER", "default", "-del")
	corrections := []driver.Op{ops[0].Correction(5), ops[1].Correction(0)}
	is(t, "adjust", store.Do(t.Context(), driver.Adjust, corrections), maybeApplied)
	equal(t, "used", used(t, store, rule, "charged"), 5)
}

func TestACallThatGetsNoConnectionIsNotApplied(t *testing.T) {
	t.Parallel()
	rule := quota("q", 10)
	t.Run("nothing listens", func(t *testing.T) {
		err := final(take(redisstore.New(newClient(t, testserver.FreeAddr(t)), "app"), rule, "k"))
		is(t, "take", err, notApplied)
		contains(t, err, "refused")
	})
	t.Run("a wrong password", func(t *testing.T) {
		server := testserver.Redis(t, "requirepass secret")
		client := closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, Password: "wrong"}))
		err := take(redisstore.New(client, "app", patient), rule, "k")
		is(t, "take", err, notApplied)
		contains(t, err, "WRONGPASS")
	})
	t.Run("a closed client", func(t *testing.T) {
		client := newClient(t, testserver.FreeAddr(t))
		equal(t, "Close", client.Close(), nil)
		is(t, "take", take(redisstore.New(client, "app", patient), rule, "k"), notApplied)
	})
	t.Run("a frozen server that thaws later", func(t *testing.T) {
		server := testserver.Redis(t)
		client := newClient(t, server.Addr)
		store := redisstore.New(client, "app")
		server.Signal(syscall.SIGSTOP)
		is(t, "take", final(take(store, rule, "k")), notApplied)

		server.Signal(syscall.SIGCONT)
		testserver.Eventually(t, 10*time.Second, "the client is at rest", func() bool {
			stats := client.PoolStats()
			return stats.TotalConns == stats.IdleConns
		})
		equal(t, "used", used(t, store, rule, "k"), 0)
	})
}

func TestALateReplyHasTheCallersKeys(t *testing.T) {
	server := testserver.Redis(t)
	store := redisstore.New(newClient(t, server.Addr), "app", brisk)
	rule := quota("q", 10)
	used(t, store, rule, "k")

	server.Signal(syscall.SIGSTOP)
	sent := opsOn(rule, "k")
	err := store.Do(t.Context(), driver.Take, sent)
	clear(sent)
	server.Signal(syscall.SIGCONT)

	ops := must(lateError(t, err).Wait())
	equal(t, "key", ops[0].Key, "k")
	equal(t, "used", ops[0].Used, 1)
}

func TestAFullServerStillRefusesASpentKey(t *testing.T) {
	server := testserver.Redis(t)
	store := redisstore.New(newClient(t, server.Addr), "app", patient)
	rule := quota("q", 1)
	is(t, "spending", take(store, rule, "spent", "also spent"), applied)
	server.CLI("CONFIG", "SET", "maxmemory", "1")

	// These share scripts. No call for the fresh key may see the unsaved charge of another.
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() { is(t, "a fresh key", take(store, rule, "fresh"), overloaded) })
		wg.Go(func() {
			ops := opsOn(rule, "spent")
			is(t, "a spent key", store.Do(t.Context(), driver.Take, ops), applied)
			equal(t, "fits", ops[0].Fits, false)
		})
		wg.Go(func() {
			ops := opsOn(rule, "fresh")
			is(t, "a peek", store.Do(t.Context(), driver.Peek, ops), applied)
			equal(t, "used", ops[0].Used, 0)
		})
	}
	wg.Wait()
}

func TestAServerBusyWithAScriptIsOverloaded(t *testing.T) {
	server := testserver.Redis(t, "busy-reply-threshold 10")
	client := newClient(t, server.Addr)
	store := redisstore.New(client, "app", patient)
	rule := quota("q", 10)

	var wg sync.WaitGroup
	wg.Go(func() { client.Eval(t.Context(), "while true do end", nil) })
	testserver.Eventually(t, 10*time.Second, "the server is busy", func() bool {
		return strings.HasPrefix(server.CLI("PING"), "BUSY")
	})
	is(t, "take", take(store, rule, "k"), overloaded)

	server.CLI("SCRIPT", "KILL")
	wg.Wait()
	equal(t, "used", used(t, store, rule, "k"), 0)
}

// holdOnlyConnection takes the connection of a pool of one, as an application might.
func holdOnlyConnection(t *testing.T, client *redis.Client) (release func() error) {
	conn := client.Conn()
	equal(t, "PING", conn.Ping(t.Context()).Err(), nil)
	return conn.Close
}

func TestABusyPoolIsNoOutage(t *testing.T) {
	const noPipelinePool = -1
	for name, c := range map[string]struct {
		options redis.Options
		want    outcome
		used    int64
	}{
		"pipelines have connections left": {redis.Options{PoolSize: 1}, applied, 3},
		"every connection is held":        {redis.Options{PoolSize: 1, PipelinePoolSize: noPipelinePool}, overloaded, 0},
		"MaxActiveConns":                  {redis.Options{MaxActiveConns: 1, PipelinePoolSize: noPipelinePool}, overloaded, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Addr = testserver.Redis(t).Addr
			client := closing(t, redis.NewClient(&c.options))
			store := redisstore.New(client, "app", brisk)
			rule := quota("q", 10)

			release := holdOnlyConnection(t, client)
			for range 3 {
				is(t, "take", take(store, rule, "k"), c.want) // it would be late after a timeout
			}
			equal(t, "release", release(), nil)
			equal(t, "used", used(t, store, rule, "k"), c.used)
		})
	}
}

func TestAPoolThatASilentServerFillsIsAnOutage(t *testing.T) {
	server := testserver.Redis(t)
	client := closing(t, redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, PipelinePoolSize: -1}))
	store := redisstore.New(client, "app")
	rule := quota("q", 10)
	used(t, store, rule, "k")

	server.Signal(syscall.SIGSTOP)
	for range 3 {
		err := take(store, rule, "k")
		contains(t, err, "didn't answer")
	}
}

func TestMaintenanceNotificationsDoNotStretchTheTimeout(t *testing.T) {
	relay := testserver.NewRelay(t, testserver.Redis(t).Addr)
	acceptNotifications := func(reply []byte) []byte {
		if bytes.Contains(reply, []byte("maint_notifications")) {
			return []byte("+OK\r\n")
		}
		return reply
	}
	relay.EditReply.Store(&acceptNotifications)
	client := newClient(t, relay.Addr)
	store := redisstore.New(client, "app", brisk)
	rule := quota("q", 10)
	used(t, store, rule, "k")
	equal(t, "notifications are on", client.GetMaintNotificationsManager() != nil, true)

	// This one makes go-redis wait 10 s for replies on its connection.
	announceMigration := func(reply []byte) []byte {
		return append([]byte(">3\r\n$9\r\nMIGRATING\r\n:1\r\n:10\r\n"), reply...)
	}
	relay.EditReply.Store(&announceMigration)
	is(t, "with the notification", take(store, rule, "k"), applied)

	relay.Frozen.Lock()
	defer relay.Frozen.Unlock()
	start := time.Now()
	is(t, "after it", take(store, rule, "k"), late)
	tookUnder(t, "the call", start, 5*briskTimeout)
}

func TestAServerThatPacksNumbersDifferentlySaysSo(t *testing.T) {
	server := testserver.Redis(t)
	client := newClient(t, server.Addr)
	client.AddHook(hook(func(ctx context.Context, cmd redis.Cmder, next redis.ProcessHook) error {
		if cmd.Name() == "eval" {
			const packIn32Bits = "local struct = { pack = function(_, n) return struct.pack('>I4', n) end }\n"
			cmd.Args()[1] = packIn32Bits + cmd.Args()[1].(string)
		}
		return next(ctx, cmd)
	}))

	err := take(redisstore.New(client, "app", patient), quota("q", 10), "k")
	is(t, "take", err, notApplied)
	contains(t, err, "struct library")
	equal(t, "keys", server.CLI("DBSIZE"), "0")
}
