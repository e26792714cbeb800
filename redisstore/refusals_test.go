package redisstore

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

func TestRefusalsAreBoundedAndLoseARaceWithARefund(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rule := &driver.Rule{Algorithm: driver.Monthly, Limit: 1, Cost: 1}
		var r refusals
		r.init(nil)
		remembers := func(key string, meanwhile func([]driver.Op)) bool {
			time.Sleep(time.Nanosecond)
			ops := []driver.Op{{Rule: rule, Key: key, Cost: 1}}
			asked, _ := r.recall(ops)
			meanwhile(ops)
			r.remember(ops, asked)
			_, remembered := r.recall(ops)
			return remembered
		}
		if remembers("raced", r.invalidate) {
			t.Error("a refusal that overlapped with a refund was remembered")
		}
		for i := range 100_000 {
			if !remembers(fmt.Sprint(i), func([]driver.Op) {}) {
				t.Fatalf("key %d was not remembered", i)
			}
		}
		for i := range r.shards {
			if n := len(r.shards[i].byHash); n > refusalsPerShard {
				t.Errorf("a shard holds %d", n)
			}
		}
	})
}
