package storefixture

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

const writtenCost = 3

// firstReleaseWrote has what the first release stored under each limit, after a request of
// writtenCost at the time of Clock.
var firstReleaseWrote = map[string]string{
	"7/minute":           "010000000000070000000393870009fa6942863e40000000000000000300000007000000000000000000",
	"100/day fixed":      "010100000000000000141dd7600009fa69436b2000000000000000000300000000000000000000000000",
	"100/minute sliding": "010200000000000000000393870009fa69436b2000000000000000000300000000000000000000000000",
	"50000/month":        "010300000000000000000000000009fa69436b2000000000000000000300000000000000000000000000",
	"3/s lockout 15m":    "01000000000003000000000f424009fa6942863e4000000000000000030000000309fa69782b27400000",
}

// CheckWrites checks the bytes that a store writes. It must take its time from Clock, and read
// must return the value that it holds for the key "k" of the policy "written".
func CheckWrites(t *testing.T, store ratelimit.Store, read func() []byte) {
	t.Helper()
	for limit, state := range firstReleaseWrote {
		w := newWriter(t, store, read, limit)
		w.allow(nil)
		w.wantAndReset("a request", state)

		w.allow(new(w.limiter.Policies()["written"]))
		w.wantAndReset("an override", state)

		w.must(w.limiter.Charge(t.Context(), w.check))
		w.wantAndReset("Charge", state)
	}

	for _, stored := range Version2 {
		w := newWriter(t, store, read, stored.Limit)
		w.allow(nil)
		if stored.BlockedFor > 0 {
			w.must(w.limiter.Block(t.Context(), stored.BlockedFor, w.check))
		}
		w.wantAndReset("a request", stored.State)
	}

	// A key that leaves a calendar can be read by the first release again.
	const plain = "100/day fixed"
	w := newWriter(t, store, read, plain)
	w.check.Cost = writtenCost - 1
	w.allow(new(ratelimit.Monthly(100).In(time.UTC)))
	w.check.Cost = 1
	w.allow(nil)
	w.wantAndReset("leaving a calendar", firstReleaseWrote[plain])
}

// A writer changes one key under one limit.
type writer struct {
	t       *testing.T
	limiter *ratelimit.PolicyLimiter
	check   ratelimit.Check
	read    func() []byte
}

func newWriter(t *testing.T, store ratelimit.Store, read func() []byte, limit string) *writer {
	t.Helper()
	return &writer{
		t:       t,
		limiter: newLimiter(t, "written = "+limit+" fail-closed", store),
		check:   ratelimit.Check{Policy: "written", Key: "k", Cost: writtenCost},
		read:    read,
	}
}

func (w *writer) allow(override *ratelimit.Policy) {
	w.t.Helper()
	check := w.check
	check.Override = override
	_, err := w.limiter.Allow(w.t.Context(), check)
	w.must(err)
}

func (w *writer) wantAndReset(after, want string) {
	w.t.Helper()
	if got := hex.EncodeToString(w.read()); got != want {
		w.t.Errorf("%v, after %s:\ngot  %s\nwant %s", w.limiter.Policies(), after, got, want)
	}
	w.must(w.limiter.Reset(w.t.Context(), w.check))
}

func (w *writer) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}
