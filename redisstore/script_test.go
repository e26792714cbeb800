package redisstore

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

func fixtureStates() (states [][]byte) {
	for _, stored := range slices.Concat(storefixture.Version1, storefixture.Version2) {
		state, _ := hex.DecodeString(stored.State)
		states = append(states, state)
	}
	return states
}

// A scriptReader asks the script alone whether it can read a value.
type scriptReader struct{ client *redis.Client }

func newScriptReader(tb testing.TB) scriptReader {
	client := redis.NewClient(&redis.Options{Addr: testserver.Redis(tb).Addr})
	tb.Cleanup(func() { _ = client.Close() })
	return scriptReader{client: client}
}

var scriptAlone = redis.NewScript(script)

func (r scriptReader) wantAgreement(t *testing.T, value []byte) {
	t.Helper()
	if err := r.client.Set(t.Context(), "k", value, 0).Err(); err != nil {
		t.Fatal(err)
	}
	noCalls := appendNumbers(nil, 0, 0)
	reply, err := scriptAlone.Run(t.Context(), r.client, []string{"k"}, noCalls).Text()
	if err != nil {
		t.Fatal(err)
	}
	scriptReads := reply[replyTimeSize:] != string(replyUnreadable)

	// Other stores may hold nanoseconds, or the zero State. The script never writes either.
	var state driver.State
	err = state.UnmarshalBinary(value)
	const micro = int64(time.Microsecond)
	goReads := err == nil && state != driver.State{} && state.Time%micro == 0 && state.LockedUntil%micro == 0
	if scriptReads != goReads {
		t.Errorf("%x: the script reads it: %v; Go gets %+v, %v", value, scriptReads, state, err)
	}
}

func TestTheScriptReadsWhatGoReads(t *testing.T) {
	reader := newScriptReader(t)
	for _, state := range fixtureStates() {
		for offset := range state {
			for _, b := range []byte{0, 1, 2, 5, 0x10, 0xff} {
				changed := slices.Clone(state)
				changed[offset] = b
				reader.wantAgreement(t, changed)
			}
		}

		const timeOffset, lockOffset = 14, 33
		for _, offset := range []int{timeOffset, lockOffset} {
			changed := slices.Clone(state)
			copy(changed[offset:], "\x20\x00\x00\x00\x00\x00\x00") // 2^53
			reader.wantAgreement(t, changed)
		}
	}
}

func FuzzTheScriptReadsWhatGoReads(f *testing.F) {
	for _, value := range slices.Concat(fixtureStates(), storefixture.Unreadable()) {
		f.Add(value)
	}
	reader := newScriptReader(f)
	f.Fuzz(func(t *testing.T, value []byte) { reader.wantAgreement(t, value) })
}

func FuzzNoReplyAdmitsMoreThanTheLimit(f *testing.F) {
	const now = "\x00\x06\x65\x00\x00\x00\x00\x00"
	for _, seed := range []string{
		"",
		now,
		now + "\x00",
		now + "?",
		now + "\x01short",
		now + "\x02short",
		"\xff\xff\xff\xff\xff\xff\xff\xff\x00",
	} {
		f.Add([]byte(seed))
	}
	for _, state := range fixtureStates() {
		f.Add(append([]byte(now), state...))
	}
	const overflowingTime = "0B000000"
	f.Add([]byte(overflowingTime + "\x02\x04\x00\x00\a00\x00\x1d=\n\x1e\xc8\x00\t000000\x000\x0000000" + strings.Repeat("\x00", 14)))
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
