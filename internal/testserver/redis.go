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

// Cluster starts a Redis Cluster of n masters, which share the slots evenly.
func Cluster(t T, n int) (nodes []*Process, addrs []string) {
	t.Helper()
	var busPorts []string // Nodes talk to each other on a second port.
	for i := range n {
		busPort := Port(FreeAddr(t))
		node := Redis(t, "cluster-enabled yes", "cluster-port "+busPort, "cluster-announce-ip 127.0.0.1")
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
