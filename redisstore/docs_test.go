package redisstore_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/redisstore"
)

var (
	aclLine       = regexp.MustCompile(`(?m)^user limiter .*$`)
	deniedCommand = regexp.MustCompile(`(?m)^object\n(.*)$`)
)

func TestTheDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	acl := aclLine.FindString(string(must(os.ReadFile("../docs/redis.md"))))
	const user, password = "limiter", "secret"

	onOneServer := func(options redis.Options) func(*testing.T) ([]*testserver.Process, redis.UniversalClient) {
		return func(t *testing.T) ([]*testserver.Process, redis.UniversalClient) {
			server := testserver.Redis(t, acl)
			options.Addr = server.Addr
			options.Username = user
			options.Password = password
			return []*testserver.Process{server}, redis.NewClient(&options)
		}
	}
	onCluster := func(options redis.ClusterOptions) func(*testing.T) ([]*testserver.Process, redis.UniversalClient) {
		return func(t *testing.T) (nodes []*testserver.Process, _ redis.UniversalClient) {
			nodes, options.Addrs = testserver.Cluster(t, 2, acl)
			options.Username = user
			options.Password = password
			return nodes, redis.NewClusterClient(&options)
		}
	}

	for name, start := range map[string]func(*testing.T) ([]*testserver.Process, redis.UniversalClient){
		"defaults":       onOneServer(redis.Options{}),
		"a DB number":    onOneServer(redis.Options{DB: 3}),
		"a ClientName":   onOneServer(redis.Options{ClientName: "shop"}),
		"a Cluster":      onCluster(redis.ClusterOptions{}),
		"RouteByLatency": onCluster(redis.ClusterOptions{RouteByLatency: true}),
		"a Ring": func(t *testing.T) ([]*testserver.Process, redis.UniversalClient) {
			shards := []*testserver.Process{testserver.Redis(t, acl), testserver.Redis(t, acl)}
			ring := redis.NewRing(&redis.RingOptions{
				Addrs: ringAddrs(shards), Username: user, Password: password, HeartbeatFrequency: 10 * time.Millisecond,
			})
			time.Sleep(200 * time.Millisecond) // Three heartbeats that fail would take a shard out.
			return shards, ring
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers, client := start(t)
			store := redisstore.New(closing(t, client), "my-service", patient)
			rule := quota("q", 5)
			for _, action := range []driver.Action{driver.Take, driver.Adjust, driver.Peek, driver.Block, driver.Reset} {
				ops := opsOn(rule, strings.Fields("a b c d e f g h")...)
				is(t, action.String(), store.Do(t.Context(), action, ops), applied)
			}
			for _, server := range servers {
				for _, denied := range deniedCommand.FindAllStringSubmatch(server.CLI("ACL", "LOG"), -1) {
					// go-redis does without this one, which Redis 7.0 can't name in an ACL.
					equal(t, "a denied command", denied[1], "client|setinfo")
				}
			}
		})
	}
}
