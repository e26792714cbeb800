// Package perpolicy keeps a value for each of a limiter's policies, and forgets the
// values of policies that have been removed.
package perpolicy

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/bridge"
)

// A Map holds a T for each of a limiter's policies. It is meant to be indexed by an
// Event's Policy, which is always a configured name, so clients can't make it grow.
//
// A Map is safe for concurrent use. Each T must do its own locking.
type Map[T any] struct {
	limiter *ratelimit.PolicyLimiter
	values  sync.Map // from a policy's name to a *T

	// addsUntilPrune is how many more names Get may add before it calls Prune. That
	// bounds the map when policies keep being replaced and nobody else calls Prune.
	addsUntilPrune atomic.Int64
}

// NewMap returns an empty Map for the policies of limiter.
func NewMap[T any](limiter *ratelimit.PolicyLimiter) *Map[T] {
	return &Map[T]{limiter: limiter}
}

// Get returns the value of the named policy, which starts as the zero T.
func (m *Map[T]) Get(policy string) *T {
	if value, ok := m.values.Load(policy); ok {
		return value.(*T)
	}

	addsLeft := m.addsUntilPrune.Add(-1)
	if addsLeft < 0 {
		m.Prune()
	}
	value, _ := m.values.LoadOrStore(policy, new(T))
	return value.(*T)
}

// Find returns the value of the named policy, or nil if Get hasn't made it.
func (m *Map[T]) Find(policy string) *T {
	value, _ := m.values.Load(policy)
	found, _ := value.(*T)
	return found
}

// Limits are those that a limiter's events can name.
type Limits struct {
	inForce ratelimit.Policies
	others  map[string]string
}

// Names returns the name of each limit.
func (l Limits) Names() []string {
	names := slices.Collect(maps.Keys(l.inForce))
	for name := range l.others {
		if _, alsoInForce := l.inForce[name]; !alsoInForce {
			names = append(names, name)
		}
	}
	return names
}

// Describe returns the named limit as text.
func (l Limits) Describe(name string) string {
	if policy, inForce := l.inForce[name]; inForce {
		return policy.String()
	}
	return l.others[name]
}

func (l Limits) has(name string) bool {
	_, inForce := l.inForce[name]
	_, isOther := l.others[name]
	return inForce || isOther
}

// Prune forgets the values of policies that the limiter no longer has, and returns the rest.
func (m *Map[T]) Prune() Limits {
	limits := Limits{inForce: m.limiter.Policies(), others: bridge.OtherLimits(m.limiter)}
	for name := range m.values.Range {
		if !limits.has(name.(string)) {
			m.values.Delete(name)
		}
	}
	m.addsUntilPrune.Store(int64(len(limits.inForce) + len(limits.others)))
	return limits
}
