package redisstore

import (
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

// The positions in a command that runs the script: EVALSHA, the script's hash, the
// number of keys, the keys, and the script's input.
const (
	commandArg  = 0
	scriptArg   = 1
	keyCountArg = 2
	firstKeyArg = 3
)

// A run is one execution of the script.
type run struct {
	store *Store
	batch driver.Batch
	args  []any // the last is left for ready to fill in
	input []byte
	// retimed is set once the input has been made again for the server's time.
	retimed bool

	// These are of the latest round trip.
	cmd     noRetryCmd
	payload *payload
}

// A noRetryCmd is a command that go-redis doesn't send again when its reply is lost,
// which would charge twice.
type noRetryCmd struct{ *redis.Cmd }

func (noRetryCmd) NoRetry() bool { return true }

func newRun(store *Store, calls []*driver.Call) *run {
	r := &run{store: store, batch: driver.NewBatch(calls)}
	r.input = store.encodeInput(&r.batch)

	keyCount := len(r.batch.Rows)
	r.args = make([]any, firstKeyArg+keyCount+1)
	r.args[commandArg] = "evalsha"
	r.args[scriptArg] = scriptHash
	r.args[keyCountArg] = keyCount

	keys := r.args[firstKeyArg:]
	for _, call := range calls {
		for i, row := range r.batch.RowsOf(call) {
			if keys[row] == nil {
				keys[row] = store.key(call.Ops[i].Key, call.Ops[i].Rule.Name)
			}
		}
	}
	return r
}

// ready makes the run's command for a round trip.
func (r *run) ready(trip *trip) {
	r.payload = &payload{trip: trip, run: r}
	r.args[len(r.args)-1] = r.payload
	r.cmd = noRetryCmd{Cmd: redis.NewCmd(trip.ctx, r.args...)}
	r.cmd.SetFirstKeyPos(firstKeyArg)
}

// lackedScript reports whether the server didn't know the script by its hash.
func (r *run) lackedScript() bool {
	return r.wasRefusedWith("NOSCRIPT") && r.args[commandArg] == "evalsha"
}

// includeScript makes the run send the script's text.
func (r *run) includeScript() {
	r.args[commandArg] = "eval"
	r.args[scriptArg] = script
}

// retime readies the run to be sent again, and reports true, if the server's clock was outside
// the spans that a calendar gave it.
func (r *run) retime() bool {
	if r.retimed || r.cmd.Val() != nil || r.cmd.Err() == nil {
		return false
	}
	var serverMicros int64
	if _, err := fmt.Sscanf(r.cmd.Err().Error(), errorOtherTime, &serverMicros); err != nil {
		return false
	}
	r.store.serverLead.Store(int64(time.Until(time.UnixMicro(serverMicros))))
	r.input = r.store.encodeInput(&r.batch)
	r.retimed = true
	return true
}

// metMovingSlot reports whether the run's keys were split between two nodes.
func (r *run) metMovingSlot() bool { return r.wasRefusedWith("TRYAGAIN") }

func (r *run) wasRefusedWith(prefix string) bool {
	return r.cmd.Val() == nil && redis.HasErrorPrefix(r.cmd.Err(), prefix)
}

// finish decides or fails the run's calls.
func (r *run) finish() {
	// A reply outranks an error, since go-redis may give a whole pipeline the error of one command.
	reply, replied := r.cmd.Val().(string)
	if replied {
		if err := applyReply(&r.batch, []byte(reply)); err != nil {
			r.fail(err)
		}
		return
	}

	if err := r.cmd.Err(); err != nil {
		r.fail(classify(err, r.payload.written.Load()))
		return
	}
	r.fail(fmt.Errorf("the script's reply is of type %T, not a string", r.cmd.Val()))
}

func (r *run) fail(err error) {
	for _, call := range r.batch.Calls {
		call.Err = err
	}
}
