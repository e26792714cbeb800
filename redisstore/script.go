package redisstore

import (
	"context"
	"crypto/sha1"
	_ "embed"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/batch"
)

//go:embed script.lua
var script string

var scriptHash = fmt.Sprintf("%x", sha1.Sum([]byte(script)))

// A key outlives its state by this much, so that it never goes early: Redis
// expires by milliseconds, and callers' clocks disagree.
const (
	serverClockGrace = 10 * time.Millisecond
	callerClockGrace = time.Minute
)

// once is a command that go-redis doesn't send again when its reply is lost, which
// would charge twice.
type once struct{ *redis.Cmd }

func (once) NoRetry() bool { return true }

// A run is one execution of the script.
type run struct {
	batch.Merged
	args []any
	cmd  once
}

func (s *Store) sender(client redis.UniversalClient) func(context.Context, []*batch.Call) error {
	return func(ctx context.Context, calls []*batch.Call) error {
		var runs []*run
		for _, group := range s.group(calls) {
			runs = append(runs, s.newRun(group))
		}
		for len(runs) > 0 {
			execute(ctx, client, runs)
			runs = slices.DeleteFunc(runs, func(r *run) bool { return r.finish(ctx) })
		}
		return nil
	}
}

// group splits calls into those that one script can serve.
func (s *Store) group(calls []*batch.Call) [][]*batch.Call {
	if len(calls) == 1 || !s.sharded.Load() {
		return [][]*batch.Call{calls}
	}
	var groups [][]*batch.Call
	byKey := make(map[string]int, len(calls))
	for _, call := range calls {
		i, known := byKey[call.Ops[0].Key]
		if !known {
			i, byKey[call.Ops[0].Key], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], call)
	}
	return groups
}

// execute leaves each run's outcome in its cmd.
func execute(ctx context.Context, client redis.UniversalClient, runs []*run) {
	for _, r := range runs {
		r.cmd = once{redis.NewCmd(ctx, r.args...)}
		r.cmd.SetFirstKeyPos(3)
	}
	if len(runs) == 1 {
		runs[0].cmd.SetErr(client.Process(ctx, runs[0].cmd))
		return
	}
	pipe := client.Pipeline()
	for _, r := range runs {
		_ = pipe.Process(ctx, r.cmd) // only queues it
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
}

// finish decides the run's calls, or reports false if the script certainly didn't
// run and should be sent again.
func (r *run) finish(ctx context.Context) bool {
	reply, err := r.cmd.Text()
	switch {
	case err == nil:
		err = r.replay([]byte(reply))
	case ctx.Err() != nil:
	case redis.HasErrorPrefix(err, "NOSCRIPT") && r.args[0] == "evalsha":
		r.args[0], r.args[1] = "eval", script
		return false
	case redis.HasErrorPrefix(err, "TRYAGAIN"): // the keys are split between two nodes as their slot moves
		time.Sleep(time.Millisecond)
		return false
	}
	if err != nil {
		for _, call := range r.Calls {
			call.Err = err
		}
	}
	return true
}

// What the reply holds for a key.
const (
	noState         = 0
	unreadableState = '?'
	stateSize       = 42
)

var errShort = errors.New("the script's reply is cut short")

// replay works out the answers from the time and the states that the script found,
// so that the script has only to change the states as package driver would.
func (r *run) replay(reply []byte) error {
	if len(reply) < 8 {
		return errShort
	}
	now, rest := int64(binary.BigEndian.Uint64(reply))*int64(time.Microsecond), reply[8:]
	for i := range r.Rows {
		size := 1
		if len(rest) > 0 && rest[0] != noState && rest[0] != unreadableState {
			size = stateSize
		}
		if len(rest) < size {
			return errShort
		}
		if rest[0] != noState {
			r.Rows[i].Load(rest[:size])
		}
		rest = rest[size:]
	}
	r.Apply(now)
	return nil
}

// key is "namespace:{digest}:policy". The braces put one caller's policies in one slot.
func (s *Store) key(row *batch.Row) string {
	digest := batch.Digest(s.namespace, row.Key)
	key := append(append(make([]byte, 0, 128), s.namespace...), ":{"...)
	return string(append(append(hex.AppendEncode(key, digest[:]), "}:"...), row.Policy...))
}

func (s *Store) newRun(calls []*batch.Call) *run {
	r := &run{Merged: batch.Merge(calls)}
	r.args = append(make([]any, 0, len(r.Rows)+4), "evalsha", scriptHash, len(r.Rows))
	for i := range r.Rows {
		r.args = append(r.args, s.key(&r.Rows[i]))
	}
	r.args = append(r.args, s.encode(&r.Merged))
	return r
}

// encode writes the script's one argument, a list of doubles. script.lua gives the order.
func (s *Store) encode(m *batch.Merged) []byte {
	b := make([]byte, 0, 80+40*len(m.RowOf))
	if s.clock == nil {
		b = appendNumbers(b, 0, serverClockGrace.Milliseconds())
	} else {
		b = appendNumbers(b, s.clock().UnixMicro(), callerClockGrace.Milliseconds())
	}
	rules := map[*driver.Rule]int64{}
	rest := m.RowOf
	for _, call := range m.Calls {
		rows := rest[:len(call.Ops)]
		if rest = rest[len(rows):]; call.Action == driver.Peek {
			continue
		}
		b = appendNumbers(b, int64(call.Action), int64(len(rows)))
		for i, row := range rows {
			op, rule := &call.Ops[i], call.Ops[i].Rule
			if number, sent := rules[rule]; sent {
				b = appendNumbers(b, int64(row+1), op.Cost, number)
			} else {
				rules[rule] = int64(len(rules) + 1)
				b = appendNumbers(b, int64(row+1), op.Cost, int64(len(rules)), int64(rule.Algorithm), rule.Limit, rule.Cost,
					rule.Tokens, rule.Period.Microseconds(), rule.Lockout.Microseconds(), bit(rule.DryRun))
			}
			if call.Action == driver.Adjust {
				b = appendNumbers(b, op.Receipt.Cost, op.Receipt.Until/int64(time.Microsecond), op.Receipt.LockedUntil/int64(time.Microsecond))
			}
		}
	}
	return b
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}
