package redisstore_test

import (
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

func TestACallThatIsUnderWayDoesNotHaveItsKey(t *testing.T) {
	server := testserver.Redis(t)
	client := newClient(t, server.Addr)
	store := redisstore.New(client, "app", brisk)
	rule := quota("q", 10)
	newKey := func() string { return strings.Repeat("k", 4<<20) }
	used(t, store, rule, newKey())

	server.Signal(syscall.SIGSTOP)
	key := newKey()
	keysBytes := weak.Make(unsafe.StringData(key))
	is(t, "take", take(store, rule, key), late)
	testserver.Eventually(t, 2*time.Second, "the key is collected", func() bool {
		runtime.GC()
		return keysBytes.Value() == nil
	})
	equal(t, "connections that await the reply", client.PoolStats().TotalConns-client.PoolStats().IdleConns, 1)

	server.Signal(syscall.SIGCONT)
	testserver.Eventually(t, 10*time.Second, "it is charged", func() bool { return used(t, store, rule, newKey()) == 1 })
}
