//go:build unix

package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Redis starts the server that $REDIS_SERVER names, or redis-server, with more lines
// of configuration.
func Redis(t T, config ...string) *Process {
	t.Helper()
	return startRedis(t, append(config, `save ""`))
}

// Sentinel starts a sentinel that watches master under the name "main".
func Sentinel(t T, master *Process) *Process {
	t.Helper()
	return startRedis(t, []string{
		"sentinel monitor main 127.0.0.1 " + Port(master.Addr) + " 1",
		"sentinel down-after-milliseconds main 300",
		"sentinel failover-timeout main 2000",
	}, "--sentinel")
}

func startRedis(t T, config []string, args ...string) *Process {
	t.Helper()
	dir, addr := Dir(t), FreeAddr(t)
	path := WriteFile(t, dir, "redis.conf", strings.Join(append(config, "bind 127.0.0.1", "port "+Port(addr), ""), "\n"))
	return Start(t, dir, addr, append([]string{cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server"), path}, args...)...)
}

// CLI runs a Redis command on the process and returns the reply as text.
func (p *Process) CLI(args ...string) string {
	p.t.Helper()
	output, err := exec.Command(Find(p.t, "redis-cli"), append([]string{"-h", "127.0.0.1", "-p", Port(p.Addr)}, args...)...).CombinedOutput()
	if err != nil || strings.HasPrefix(string(output), "ERR") {
		p.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Cluster starts a Redis Cluster of n masters.
func Cluster(t T, n int) (nodes []*Process, addrs []string) {
	t.Helper()
	var firstBus string
	for i := range n {
		bus := Port(FreeAddr(t))
		node := Redis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-announce-ip 127.0.0.1")
		node.CLI("CLUSTER", "ADDSLOTSRANGE", fmt.Sprint(16384*i/n), fmt.Sprint(16384*(i+1)/n-1))
		node.CLI("CLUSTER", "SET-CONFIG-EPOCH", fmt.Sprint(i+1))
		nodes, addrs, firstBus = append(nodes, node), append(addrs, node.Addr), cmp.Or(firstBus, bus)
		node.CLI("CLUSTER", "MEET", "127.0.0.1", Port(addrs[0]), firstBus)
	}
	for _, node := range nodes {
		Eventually(t, 30*time.Second, "the cluster forms", func() bool { return strings.Contains(node.CLI("CLUSTER", "INFO"), "cluster_state:ok") })
	}
	return nodes, addrs
}

// Eventually polls a server's state, and fails unless done is true within limit.
func Eventually(t T, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("not within %v: %s", limit, what)
		}
	}
}
