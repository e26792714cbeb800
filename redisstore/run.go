package redisstore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

// The positions in a command that runs the script: EVALSHA, the script's hash, the
// number of keys, the keys, and the script's input.
const (
	commandArg  = 0
	scriptArg   = 1
	firstKeyArg = 3
)

// slotMovePause is how long to wait before sending again to a slot that is moving.
const slotMovePause = time.Millisecond

// A run is one execution of the script.
type run struct {
	batch driver.Batch
	args  []any
	cmd   noRetryCmd
}

// A noRetryCmd is a command that go-redis doesn't send again when its reply is lost,
// which would charge twice.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }

// sender returns a Send for the batcher that uses client. Runs can fail apart from each
// other, so it reports errors call by call.
func (s *Store) sender(client redis.UniversalClient) func(context.Context, []*driver.Call) error {
	return func(ctx context.Context, calls []*driver.Call) error {
		var runs []*run
		for _, group := range s.groupForScripts(calls) {
			runs = append(runs, s.newRun(group))
		}
		for len(runs) > 0 {
			execute(ctx, client, runs)
			runs = finishRuns(ctx, runs)
		}
		return nil
	}
}

// groupForScripts splits calls into groups whose keys one script can reach.
func (s *Store) groupForScripts(calls []*driver.Call) [][]*driver.Call {
	if len(calls) == 1 || !s.sharded.Load() {
		return [][]*driver.Call{calls}
	}

	var groups [][]*driver.Call
	groupByKey := make(map[string]int, len(calls))
	for _, call := range calls {
		key := call.Ops[0].Key // doByKey has split any call of several keys
		i, known := groupByKey[key]
		if !known {
			i = len(groups)
			groupByKey[key] = i
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], call)
	}
	return groups
}

func (s *Store) newRun(calls []*driver.Call) *run {
	r := &run{batch: driver.NewBatch(calls)}
	rows := r.batch.Rows

	r.args = make([]any, 0, firstKeyArg+len(rows)+1)
	r.args = append(r.args, "evalsha", scriptHash, len(rows))
	for i := range rows {
		r.args = append(r.args, s.key(&rows[i]))
	}
	r.args = append(r.args, s.encodeInput(&r.batch))
	return r
}

// execute sends the runs in one round trip, and leaves each one's outcome in its cmd.
func execute(ctx context.Context, client redis.UniversalClient, runs []*run) {
	for _, r := range runs {
		r.cmd = noRetryCmd{Cmd: redis.NewCmd(ctx, r.args...)}
		r.cmd.SetFirstKeyPos(firstKeyArg)
	}

	if len(runs) == 1 {
		cmd := runs[0].cmd
		err := client.Process(ctx, cmd)
		cmd.SetErr(err)
		return
	}

	pipe := client.Pipeline()
	for _, r := range runs {
		_ = pipe.Process(ctx, r.cmd) // this only queues it
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
}

// finishRuns answers the calls of the executed runs, and returns the runs to send again.
func finishRuns(ctx context.Context, runs []*run) []*run {
	again := runs[:0]
	for _, r := range runs {
		finished := r.finish(ctx)
		if !finished {
			again = append(again, r)
		}
	}
	return again
}

// finish decides or fails the run's calls, and reports true. If the script certainly
// didn't run and may do so next time, it readies the run for that and reports false.
func (r *run) finish(ctx context.Context) bool {
	reply, err := r.cmd.Text()
	if err == nil {
		if err := applyReply(&r.batch, []byte(reply)); err != nil {
			r.fail(err)
		}
		return true
	}

	callersAreWaiting := ctx.Err() == nil
	if callersAreWaiting && redis.HasErrorPrefix(err, "NOSCRIPT") && r.args[commandArg] == "evalsha" {
		// The server doesn't have the script yet, so send its text.
		r.args[commandArg] = "eval"
		r.args[scriptArg] = script
		return false
	}
	if callersAreWaiting && redis.HasErrorPrefix(err, "TRYAGAIN") {
		// The keys are split between two nodes while their slot moves.
		time.Sleep(slotMovePause)
		return false
	}
	r.fail(err)
	return true
}

func (r *run) fail(err error) {
	for _, call := range r.batch.Calls {
		call.Err = err
	}
}
