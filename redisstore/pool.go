package redisstore

import (
	"cmp"

	"github.com/redis/go-redis/v9"
)

// A pool tells whether a client has a connection to spare. The application may be using
// them too. A nil pool is one that can't be seen, and is never full.
type pool struct {
	client       interface{ PoolStats() *redis.PoolStats }
	size         int
	pipelineSize int // go-redis keeps a second set of connections for pipelines
}

func newPool(client *redis.Client) *pool {
	options := client.Options()
	return &pool{
		client:       client,
		size:         min(options.PoolSize, cmp.Or(options.MaxActiveConns, options.PoolSize)),
		pipelineSize: cmp.Or(options.PipelinePoolSize, redis.DefaultPipelinePoolSize),
	}
}

// A supply is what a command would find in a pool.
type supply int

const (
	mustConnect supply = iota
	hasIdle
	mustWait
)

// supplies returns what a single command and a pipeline would find now.
func (p *pool) supplies() (single, pipeline supply) {
	if p == nil {
		return mustConnect, mustConnect
	}
	stats := p.client.PoolStats()
	single = supplyOf(stats.TotalConns, stats.IdleConns, p.size)
	pipeline = mustWait
	if own := stats.PipelineStats; own != nil {
		pipeline = supplyOf(own.TotalConns, own.IdleConns, p.pipelineSize)
	}
	if pipeline == mustWait {
		return single, single // a pipeline then uses the other connections
	}
	return single, pipeline
}

func supplyOf(total, idle uint32, size int) supply {
	if int(total-idle) >= size {
		return mustWait
	}
	if idle > 0 {
		return hasIdle
	}
	return mustConnect
}
