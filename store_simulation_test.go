package ratelimit_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

var simulations = flag.Int("simulations", 40, "how many seeds TestSimulation runs")

const (
	leased = " leased"

	simReplicas = 3
	simCallers  = 4 // on each replica
	simLength   = 12 * time.Second

	// A call may wait for a write-back and then for its own reply.
	simLongestCall = 5 * driver.DefaultTimeout
)

// These rules give nothing back within a run, so what the server holds at the end is all
// that it was ever charged.
var simRules = []string{"%d/month", "%d/20d fixed", "%d/20d sliding", "%d/300d"}

// The keys are on two shards. Only those that end in "r" are corrected after their charge.
var simKeys = []string{"a1", "a2", "b1", "b2", "a3r", "b3r"}

// A simulation is several replicas on one server, behind wires that fail at random.
type simulation struct {
	*testing.T
	server   *ratelimit.MemoryStore
	replicas []*simReplica
	limit    int
	setting  string // that every policy of the run has

	mu      sync.Mutex
	books   map[string]*simBook
	flights map[*driver.Rule]*flight
	counts  map[string]int // of faults and calls, for the report
}

// A simBook is the truth about one key.
type simBook struct {
	served int64 // tokens, after corrections
	// unheard are the calls whose outcome their replica never learned.
	unheard []*flight
	// givenBack is set once a late charge for a refused request was given back, which makes room.
	givenBack bool
}

// A flight is one call to the store.
type flight struct {
	request *simRequest // nil for a write-back or a lease
	action  driver.Action
	cost    int64
	charged bool // the server has applied the cost
}

type simRequest struct{ served bool }

type simRequestKey struct{}

type simReplica struct {
	sim     *simulation
	limiter *ratelimit.PolicyLimiter
	shards  shardedStore
	// seenSpent has the keys that this replica has found locked, or with nothing left.
	seenSpent map[string]bool
}

func (r *simReplica) Traits() driver.Traits { return r.shards.Traits() }

// Do keeps the books of a call. A rule of its own identifies each op at the server. What is left
// of several leases comes back in one call, which takes the wire of its first key.
func (r *simReplica) Do(ctx context.Context, action driver.Action, ops []driver.Op) error {
	if ops[0].Rule.Name != "default" || action == driver.Peek {
		return r.shards.Do(ctx, action, ops)
	}
	request, _ := ctx.Value(simRequestKey{}).(*simRequest)
	flights := map[string]*flight{} // by key
	for i := range ops {
		op := &ops[i]
		op.Rule = new(*op.Rule)
		flights[op.Key] = &flight{request: request, action: action, cost: op.Cost}
		r.sim.locked(func() { r.sim.flights[op.Rule] = flights[op.Key] })
	}
	noteOutcome := func(err error) {
		for key, f := range flights {
			r.sim.noteOutcome(key, f, err)
		}
	}

	err := r.shards.Do(ctx, action, ops)
	late, isLate := errors.AsType[*driver.LateError](err)
	if !isLate {
		noteOutcome(err)
		return err
	}
	return &driver.LateError{Err: late.Err, Wait: func() ([]driver.Op, error) {
		answered, err := late.Wait()
		noteOutcome(err)
		return answered, err
	}}
}

func (s *simulation) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *simulation) noteOutcome(key string, f *flight, err error) {
	if err == nil || errors.Is(err, driver.ErrNotApplied) || errors.Is(err, driver.ErrOverloaded) {
		return
	}
	s.locked(func() {
		s.books[key].unheard = append(s.books[key].unheard, f)
		s.counts["calls with no reply"]++
	})
}

func (s *simulation) noteApplied(call *driver.Call) {
	s.locked(func() {
		for _, op := range call.Ops {
			if f := s.flights[op.Rule]; f != nil {
				f.charged = op.Fits
				s.books[op.Key].givenBack = s.books[op.Key].givenBack || op.Cost < 0
			}
		}
	})
}

func (s *simulation) randomPolicies(random *rand.Rand) Policies {
	rule := fmt.Sprintf(pick(random, simRules), s.limit)
	return parse(s, "default = "+rule+s.setting+pick(random, []string{"", "", "", " fail-closed"}))
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func newSimulation(t *testing.T, random *rand.Rand, counts map[string]int) *simulation {
	s := &simulation{
		T:       t,
		server:  ratelimit.NewMemoryStore(),
		limit:   pick(random, []int{30, 150, 400, 10_000}),
		setting: pick(random, []string{"", " lockout 1h", leased}),
		books:   map[string]*simBook{},
		flights: map[*driver.Rule]*flight{},
		counts:  counts,
	}
	for _, key := range simKeys {
		s.books[key] = new(simBook)
	}
	for range simReplicas {
		r := &simReplica{sim: s, seenSpent: map[string]bool{}}
		r.shards = shardedStore{"a": newWire(s.server), "b": newWire(s.server)}
		for _, w := range r.shards {
			w.applied = s.noteApplied
		}
		r.limiter = newLimiter(t, s.randomPolicies(random), ratelimit.WithStore(r))
		s.replicas = append(s.replicas, r)
	}
	return s
}

// disturb breaks and mends wires, and changes policies, until ctx ends.
func (s *simulation) disturb(ctx context.Context, random *rand.Rand) {
	faults := []fault{healthy, healthy, slow, cutOff, overloaded, refusingLate}
	if random.IntN(2) == 0 {
		faults = append(faults, healthy, stalled, requestsLost, repliesLost, connectionLost)
	}
	for ctx.Err() == nil {
		time.Sleep(time.Duration(random.IntN(600)) * time.Millisecond)
		if random.IntN(5) == 0 {
			noError(s, pick(random, s.replicas).limiter.SetPolicies(s.randomPolicies(random)))
			s.locked(func() { s.counts["changes of policy"]++ })
			continue
		}
		fault, shard := pick(random, faults), pick(random, []string{"a", "b"})
		struck := s.replicas[random.IntN(simReplicas):]
		for _, r := range struck {
			r.shards[shard].set(fault)
		}
		s.locked(func() { s.counts["wires: "+string(fault)] += len(struck) })
	}
}

// request makes one request, and corrects its charge if its key is one for that.
func (r *simReplica) request(random *rand.Rand) {
	s, request := r.sim, new(simRequest)
	key, cost := pick(random, simKeys), 1+random.IntN(3)
	book, corrected := s.books[key], key[len(key)-1] == 'r'
	var sawItSpent bool
	s.locked(func() { sawItSpent = r.seenSpent[key] })

	start := time.Now()
	ctx := context.WithValue(s.Context(), simRequestKey{}, request)
	reservation, err := r.limiter.Reserve(ctx, Check{Key: key, Cost: cost})
	s.checkBound(start)
	d := reservation.Decision
	if err != nil {
		isError(s, err, ratelimit.ErrUnavailable)
	}

	if d.Allowed && corrected {
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
		cost = random.IntN(5)
		start = time.Now()
		_ = reservation.Settle(s.Context(), "", cost) // The books have any that may be lost.
		s.checkBound(start)
	}

	s.locked(func() {
		s.counts["requests"]++
		request.served = d.Allowed
		if d.Allowed {
			book.served += int64(cost)
		}
		if sawItSpent && !corrected && !book.givenBack {
			s.counts["requests on a key seen spent"]++
		}
		if d.Allowed && sawItSpent && !corrected && !book.givenBack {
			s.Errorf("%s was admitted after it was seen spent", key)
		}
		// On leases, a process may still hold tokens when the store has none.
		if err == nil && d.Remaining == 0 && s.setting != leased {
			r.seenSpent[key] = true
		}
	})
}

func (s *simulation) checkBound(start time.Time) {
	if took := time.Since(start); took > simLongestCall {
		s.Errorf("a call took %v", took)
	}
}

// audit compares what the server holds with the books.
func (s *simulation) audit(key string) {
	const plenty = 1 << 30
	ops := []driver.Op{{Rule: &driver.Rule{Name: "default", Algorithm: driver.Monthly, Limit: plenty, Cost: 1}, Key: key, Cost: 1}}
	noError(s, s.server.Do(s.Context(), driver.Peek, ops))

	book := s.books[key]
	want := book.served
	var doubt int64
	for _, f := range book.unheard {
		// A lease is taken for no request, and pays for none unless its reply is heard.
		meantToCount := f.action == driver.Adjust || f.request != nil && f.request.served
		switch {
		case key[len(key)-1] == 'r':
			doubt += max(f.cost, -f.cost) // Refunds of it were dropped, or netted in it.
		case meantToCount && !f.charged:
			want -= f.cost
		case !meantToCount && f.charged:
			want += f.cost
		}
	}
	if got := ops[0].Used; got < want-doubt || got > want+doubt {
		s.Errorf("%s: the server holds %d, want %d, give or take %d", key, got, want, doubt)
	}
}

func (s *simulation) run(seed uint64) {
	ctx, cancel := context.WithTimeout(s.Context(), simLength)
	defer cancel()
	var wg sync.WaitGroup
	wg.Go(func() { s.disturb(ctx, rand.New(rand.NewPCG(seed, 1))) })
	for i := range simReplicas * simCallers {
		random := rand.New(rand.NewPCG(seed, uint64(2+i)))
		wg.Go(func() {
			for ctx.Err() == nil {
				s.replicas[i%simReplicas].request(random)
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			}
		})
	}
	wg.Wait()

	for _, r := range s.replicas {
		for _, w := range r.shards {
			w.set(healthy)
		}
	}
	time.Sleep(5 * time.Second) // A reply may be awaited for two, before writing back begins.
	for _, r := range s.replicas {
		status := r.limiter.Status()
		noError(s, status.Err)
		equal(s, "keys that wait", status.Backlog.Keys, 0)
		equal(s, "tokens that wait", status.Backlog.Tokens, 0)
	}
	for _, key := range simKeys {
		s.audit(key)
	}
}

// TestSimulation checks that no charge is recorded twice; that each is recorded in the end,
// unless its call may have been lost; that a replica admits nothing on a key that it has seen
// spent or locked; and that no call outlasts its bound.
func TestSimulation(t *testing.T) {
	captureLog(t)
	counts := map[string]int{}
	for seed := range uint64(*simulations) {
		synctest.Test(t, func(t *testing.T) {
			newSimulation(t, rand.New(rand.NewPCG(seed, 0)), counts).run(seed)
			if t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		})
	}
	t.Logf("%d runs", *simulations)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[what], what)
	}
}
