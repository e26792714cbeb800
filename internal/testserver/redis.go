//go:build unix

package testserver

import (
	"cmp"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Redis starts the server that $REDIS_SERVER names, or redis-server, with more lines
// of configuration.
func Redis(t T, config ...string) *Process {
	t.Helper()
	const noSnapshots = `save ""`
	return startRedis(t, append(config, noSnapshots))
}

// Sentinel starts a sentinel that watches master under the name "main".
func Sentinel(t T, master *Process) *Process {
	t.Helper()
	config := []string{
		"sentinel monitor main 127.0.0.1 " + Port(master.Addr) + " 1",
		"sentinel down-after-milliseconds main 300",
		"sentinel failover-timeout main 2000",
	}
	return startRedis(t, config, "--sentinel")
}

func startRedis(t T, config []string, args ...string) *Process {
	t.Helper()
	dir := Dir(t)
	addr := FreeAddr(t)
	config = append(config, "bind 127.0.0.1", "port "+Port(addr))
	configPath := WriteFile(t, dir, "redis.conf", strings.Join(config, "\n")+"\n")

	program := cmp.Or(os.Getenv("REDIS_SERVER"), "redis-server")
	command := append([]string{program, configPath}, args...)
	return Start(t, dir, addr, command...)
}

// CLI runs a Redis command on the process and returns the reply as text.
func (p *Process) CLI(args ...string) string {
	p.t.Helper()
	cliArgs := append([]string{"-h", "127.0.0.1", "-p", Port(p.Addr)}, args...)
	output, err := exec.Command(Find(p.t, "redis-cli"), cliArgs...).CombinedOutput()
	if err != nil || strings.HasPrefix(string(output), "ERR") {
		p.t.Fatalf("%v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// clusterSlots is the number of hash slots in every Redis Cluster.
const clusterSlots = 16384

// Cluster starts a Redis Cluster of n masters, which share the slots evenly. Each
// gets the lines of configuration.
func Cluster(t T, n int, config ...string) (nodes []*Process, addrs []string) {
	t.Helper()
	var busPorts []string
	for i := range n {
		node, busPort := clusterNode(t, config)
		nodes = append(nodes, node)
		addrs = append(addrs, node.Addr)
		busPorts = append(busPorts, busPort)

		firstSlot := clusterSlots * i / n
		lastSlot := clusterSlots*(i+1)/n - 1
		node.CLI("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(firstSlot), strconv.Itoa(lastSlot))
		node.CLI("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		node.CLI("CLUSTER", "MEET", "127.0.0.1", Port(addrs[0]), busPorts[0])
	}

	for _, node := range nodes {
		Eventually(t, startTimeout, "the cluster forms", func() bool {
			return strings.Contains(node.CLI("CLUSTER", "INFO"), "cluster_state:ok")
		})
	}
	return nodes, addrs
}

// clusterNode starts a node, which talks to the others on a second port.
func clusterNode(t T, config []string) (node *Process, busPort string) {
	t.Helper()
	busPort = Port(FreeAddr(t))
	own := []string{"cluster-enabled yes", "cluster-port " + busPort, "cluster-announce-ip 127.0.0.1"}
	return Redis(t, append(own, config...)...), busPort
}

// ClusterReplica adds a replica of the first of the masters to their cluster.
func ClusterReplica(t T, masters []*Process, config ...string) *Process {
	t.Helper()
	master := masters[0]
	masterID := master.CLI("CLUSTER", "MYID")
	replica, busPort := clusterNode(t, config)
	for _, node := range masters {
		node.CLI("CLUSTER", "MEET", "127.0.0.1", Port(replica.Addr), busPort)
	}
	Eventually(t, startTimeout, "the replica meets its master", func() bool {
		return strings.Contains(replica.CLI("CLUSTER", "NODES"), masterID)
	})

	// A replica counts as loading until something has been replicated.
	master.CLI("CONFIG", "SET", "repl-diskless-sync-delay", "0", "repl-ping-replica-period", "1")
	replica.CLI("CLUSTER", "REPLICATE", masterID)
	for _, node := range masters {
		Eventually(t, startTimeout, "the cluster knows the replica", func() bool {
			shards := node.CLI("CLUSTER", "SHARDS")
			return strings.Contains(shards, "replica\n") && !strings.Contains(shards, "loading")
		})
	}
	return replica
}

// WatchedPair starts a master, its replica, and a [Sentinel] that knows them both.
func WatchedPair(t T) (master, replica, sentinel *Process) {
	t.Helper()
	master = Redis(t, "repl-diskless-sync-delay 0")
	replica = Redis(t, "replicaof 127.0.0.1 "+Port(master.Addr))
	// Writes can flow a second later than the link is up, so this waits for one.
	Eventually(t, startTimeout, "replication", func() bool {
		replicated := replica.CLI("GET", "replicated")
		master.CLI("INCR", "replicated")
		return replicated != "" && replica.CLI("GET", "replicated") == master.CLI("GET", "replicated")
	})
	sentinel = Sentinel(t, master)
	Eventually(t, startTimeout, "the sentinel knows the replica", func() bool {
		return strings.Contains(sentinel.CLI("SENTINEL", "REPLICAS", "main"), "master-link-status\nok")
	})
	return master, replica, sentinel
}

// Twemproxy starts a proxy that shards keys over n new servers, with more lines of
// configuration.
func Twemproxy(t T, n int, config ...string) *Process {
	t.Helper()
	dir := Dir(t)
	addr := FreeAddr(t)
	config = append(config, "listen: "+addr, "redis: true", "hash: murmur", "servers:")
	for range n {
		config = append(config, " - "+Redis(t).Addr+":1")
	}
	configPath := WriteFile(t, dir, "proxy.yml", "pool:\n  "+strings.Join(config, "\n  ")+"\n")
	return Start(t, dir, addr, "nutcracker", "-c", configPath, "-a", "127.0.0.1", "-s", Port(FreeAddr(t)))
}
