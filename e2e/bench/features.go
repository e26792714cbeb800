package main

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/otellimit"
	"github.com/ratelimit/ratelimit/promlimit"
)

const featurePolicies = `default = 1000/hour; default.pro = 2000/hour; many = 1000000/hour
	fixed = 1000/hour fixed; sliding = 1000/hour sliding; monthly = 1000/month; lockout = 1000/hour lockout 1h; trial = 1/hour dry-run
	a = 1000/hour; b = 1000/day; c = 1000/day fixed; d = 1000/day sliding`

func newLimiter(opts ...ratelimit.LimiterOption) *ratelimit.PolicyLimiter {
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(featurePolicies)), opts...))
}

type userKey struct{}

// features collects rows whose peer is httprate's plainest set-up, which has none of
// the features, on the same number of clients.
type features struct {
	rows  []row
	plain traffic
}

func (f *features) custom(name string, requests traffic, build func(*ratelimit.PolicyLimiter) middleware) {
	f.rows = append(f.rows, row{name: name, warmUp: 2 * clients, calls: 100_000, contenders: []contender{
		serving("ratelimit", requests, func(*round) middleware { return build(newLimiter()) }),
		plainHTTPRate(f.plain, million),
	}})
}

func (f *features) add(name string, requests traffic, opts ...ratelimit.Option) {
	f.custom(name, requests, func(l *ratelimit.PolicyLimiter) middleware { return ratelimit.Middleware(l, opts...) })
}

func featureRows(*round) []row {
	f := &features{plain: newRequests(func(*http.Request, int) {})}
	f.add("Plain", f.plain)
	f.addKeys()
	f.addProxies()
	f.addPolicies()
	f.addExtras()
	f.addSizes()
	return f.rows
}

func (f *features) addKeys() {
	known := func(keyLength int) traffic {
		return newRequests(func(r *http.Request, i int) {
			r.Header.Set("X-API-Key", fmt.Sprintf("%0*d", keyLength, i))
			*r = *r.WithContext(context.WithValue(r.Context(), userKey{}, fmt.Sprint(i)))
		})
	}
	short, byHeader, mux := known(32), ratelimit.WithKeyFunc(ratelimit.HeaderKeyFunc("X-API-Key")), http.NewServeMux()
	mux.Handle("GET /orders/{id}", http.NotFoundHandler())
	f.add("Header key", short, byHeader)
	f.add("Header key of 8 kB", known(8<<10), byHeader)
	f.add("User key", short, ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(userKey{})))
	f.add("IP + path key", short, ratelimit.WithKeyFunc(ratelimit.IPPathKeyFunc))
	f.add("Composite key", short, ratelimit.WithKeyFunc(ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.MethodPathKeyFunc)))
	shared := ratelimit.WithPolicy("many")
	f.add("Path key", short, shared, ratelimit.WithKeyFunc(ratelimit.PathKeyFunc))
	f.add("Method + path key", short, shared, ratelimit.WithKeyFunc(ratelimit.MethodPathKeyFunc))
	f.add("Route key", short, shared, ratelimit.WithKeyFunc(ratelimit.RouteKeyFunc(mux)))
}

func (f *features) addProxies() {
	proxied := func(name, format string) traffic {
		return newRequests(func(r *http.Request, i int) {
			r.RemoteAddr = "10.0.0.1:41000"
			r.Header.Set(name, fmt.Sprintf(format, ipv4(i)))
		})
	}
	one, many := ratelimit.MustParsePrefixes("10.0.0.0/24"), make([]netip.Prefix, 10_000)
	for i := range many {
		many[i] = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i / 128), byte(2 * i), 0}), 24)
	}
	short, long := proxied("X-Forwarded-For", "%s, 10.0.0.2"), proxied("X-Forwarded-For", strings.Repeat("192.0.2.66, ", 4200)+"%s, 10.0.0.2")
	f.add("1 prefix, 2 entries", short, ratelimit.WithTrustedProxies(one...))
	f.add("1 prefix, 50 kB header", long, ratelimit.WithTrustedProxies(one...))
	f.add("10,000 prefixes, 2 entries", short, ratelimit.WithTrustedProxies(many...))
	f.add("10,000 prefixes, 50 kB header", long, ratelimit.WithTrustedProxies(many...))
	f.add("Forwarded", proxied("Forwarded", "for=%s;proto=https, for=10.0.0.2"), ratelimit.WithTrustedProxies(one...), ratelimit.WithClientIPHeader("Forwarded"))
	f.add("TrustedProxyKeyFunc", proxied("X-Forwarded-For", "%s"), ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc))
	f.add("TrustedProxiesKeyFunc", short, ratelimit.WithKeyFunc(ratelimit.TrustedProxiesKeyFunc("10.0.0.0/24")))
}

func (f *features) addPolicies() {
	f.add("No headers", f.plain, ratelimit.WithHeaders(ratelimit.HeadersNone))
	f.add("Split headers", f.plain, ratelimit.WithHeaders(ratelimit.HeadersSplit))
	f.add("IETF headers", f.plain, ratelimit.WithHeaders(ratelimit.HeadersIETF))
	f.add("All three families", f.plain, ratelimit.WithHeaders(ratelimit.HeadersX|ratelimit.HeadersSplit|ratelimit.HeadersIETF))
	names := []string{"a", "b", "c", "d", "fixed", "sliding", "monthly", "lockout"}
	for _, name := range names[4:] {
		f.add("Policy: "+name, f.plain, ratelimit.WithPolicy(name))
	}
	for _, n := range []int{2, 4, 8} {
		f.add(fmt.Sprint(n, " policies at once"), f.plain, ratelimit.WithPolicy(names[:n]...))
	}
	f.add("A dry run beside", f.plain, ratelimit.WithPolicy("a", "trial"))
	f.add("A plan", f.plain, ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
		return []ratelimit.Check{{Plan: "pro", Key: r.RemoteAddr}}
	}))
}

func (f *features) addExtras() {
	observed := func(name string, observe func(*ratelimit.PolicyLimiter)) {
		f.custom(name, f.plain, func(l *ratelimit.PolicyLimiter) middleware {
			observe(l)
			return ratelimit.Middleware(l)
		})
	}
	observed("An observer", func(l *ratelimit.PolicyLimiter) { l.Observe(func(context.Context, ratelimit.Event) {}) })
	observed("promlimit", func(l *ratelimit.PolicyLimiter) { check(promlimit.Register(prometheus.NewRegistry(), l)) })
	observed("otellimit", func(l *ratelimit.PolicyLimiter) {
		check(otellimit.Register(sdk.NewMeterProvider(sdk.WithReader(sdk.NewManualReader())), l))
	})
	observed("The status page", func(l *ratelimit.PolicyLimiter) { admin.New(l) })
	f.add("WithRefundIf, refunding", f.plain, ratelimit.WithRefundIf(func(int) bool { return true }))
	f.add("WithReservation", f.plain, ratelimit.WithReservation())
	f.custom("MaxInFlight", f.plain, func(*ratelimit.PolicyLimiter) middleware { return ratelimit.MaxInFlight(2) })
	f.custom("A wrapped limiter", f.plain, func(l *ratelimit.PolicyLimiter) middleware {
		return ratelimit.Middleware(struct{ ratelimit.Limiter }{l})
	})
}

func (f *features) addSizes() {
	r := f.plain(0).Clone(f.plain(0).Context())
	from := func(n int) traffic {
		peers := sync.OnceValue(func() []string {
			peers := shuffledKeys(n, 1)
			for i := range peers {
				peers[i] += ":50000"
			}
			return peers
		})
		return func(i int) *http.Request {
			r.RemoteAddr = peers()[i%n]
			return r
		}
	}
	f.plain = from(10)
	f.add("10 clients", f.plain, ratelimit.WithPolicy("many"))
	f.plain = from(2 * million)
	f.add("2M clients", f.plain, ratelimit.WithPolicy("b"))
	f.rows[len(f.rows)-1].warmUp = 2 * million
	f.custom("New clients, at the cap", f.plain, func(*ratelimit.PolicyLimiter) middleware {
		return ratelimit.Middleware(newLimiter(ratelimit.WithStore(ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(million)))), ratelimit.WithPolicy("b"))
	})
	f.rows[len(f.rows)-1].warmUp = million
}

// methodRows times the limiter's own methods, which have no peer.
func methodRows(*round) (rows []row) {
	type method = func(*ratelimit.PolicyLimiter, ratelimit.Check) bool
	add := func(name, policy string, method method) {
		rows = append(rows, row{name: name, warmUp: clients, calls: 500_000, contenders: []contender{{"ratelimit", func(*round) func() call {
			l, keys := newLimiter(), shuffledKeys(clients, 1)
			return func() call {
				return func(i int) bool { return method(l, ratelimit.Check{Policy: policy, Key: keys[i%clients]}) }
			}
		}}}})
	}
	for _, policy := range [][2]string{{"bucket", "a"}, {"fixed window", "fixed"}, {"sliding window", "sliding"}, {"month", "monthly"}} {
		add("Allow, "+policy[0], policy[1], func(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
			d, _ := l.Allow(background, c)
			return d.Allowed
		})
	}
	add("Peek", "a", func(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool { return must(l.Peek(background, c)).Allowed })
	add("Wait, with tokens left", "a", func(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool { return l.Wait(background, c) == nil })
	add("Reserve", "a", func(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
		return must(l.Reserve(background, c)).Decision.Allowed
	})
	add("Reserve and Settle", "a", func(l *ratelimit.PolicyLimiter, c ratelimit.Check) bool {
		r := must(l.Reserve(background, c))
		return r.Decision.Allowed && r.Settle(background, c.Policy, 2) == nil
	})
	return rows
}
