package redisstore

import (
	"testing"

	"github.com/ratelimit/ratelimit/driver"
)

func FuzzNoReplyAdmitsMoreThanTheLimit(f *testing.F) {
	const now = "\x00\x06\x65\x00\x00\x00\x00\x00"
	for _, seed := range []string{
		"",
		now,
		now + "\x00",
		now + "?",
		now + "\x01short",
		"\xff\xff\xff\xff\xff\xff\xff\xff\x00",
	} {
		f.Add([]byte(seed))
	}
	rule := &driver.Rule{Algorithm: driver.Bucket, Limit: 1, Cost: 1, Tokens: 1, Period: 1000}

	f.Fuzz(func(t *testing.T, reply []byte) {
		first := &driver.Call{Action: driver.Take, Ops: []driver.Op{{Rule: rule, Cost: 1}}}
		second := &driver.Call{Action: driver.Take, Ops: []driver.Op{{Rule: rule, Cost: 1}}}
		batch := driver.NewBatch([]*driver.Call{first, second})
		err := applyReply(&batch, reply)
		if err == nil && first.Ops[0].Fits && second.Ops[0].Fits {
			t.Errorf("%x admitted two", reply)
		}
	})
}
