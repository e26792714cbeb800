package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/go-chi/httprate"
	"github.com/prometheus/client_golang/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/otellimit"
	"github.com/ratelimit/ratelimit/promlimit"
)

const featurePolicies = `
	default     = 1000/hour
	default.pro = 2000/hour
	many        = 1000000/hour
	fixed       = 1000/hour fixed
	sliding     = 1000/hour sliding
	monthly     = 1000/month
	calendar    = 1000/day fixed in Europe/Paris
	first       = 1000/day fixed from first request
	lockout     = 1000/hour lockout 1h
	trial       = 1/hour dry-run
	a           = 1000/hour
	b           = 1000/day
	c           = 1000/day fixed
	d           = 1000/day sliding`

func newLimiter(opts ...ratelimit.LimiterOption) *ratelimit.PolicyLimiter {
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(featurePolicies)), opts...))
}

// featureRows times the middleware with one feature at a time.
func featureRows(*round) []row {
	f := &features{plain: plainRequests()}
	f.add("Plain", f.plain)
	f.addKeys()
	f.addProxies()
	f.addHeaders()
	f.addPolicies()
	f.addObservers()
	f.addExtras()
	f.addSizes()
	return f.rows
}

// features collects rows whose peer is httprate, on the same number of clients. Where a feature is
// more work for any limiter, httprate does that work too. Otherwise it has its plainest set-up.
type features struct {
	rows  []row
	plain traffic // what the peer is given
}

// A builder makes the middleware of a row from a new limiter.
type builder func(*ratelimit.PolicyLimiter) middleware

func withOptions(opts ...ratelimit.Option) builder {
	return func(l *ratelimit.PolicyLimiter) middleware { return ratelimit.Middleware(l, opts...) }
}

func featureRow(name string, requests traffic, build builder, peer contender) row {
	return row{
		name:   name,
		warmUp: 2 * clients,
		calls:  100_000,
		contenders: []contender{
			serving("ratelimit", requests, func(*round) middleware { return build(newLimiter()) }),
			peer,
		},
	}
}

// add adds a row for Middleware with the options.
func (f *features) add(name string, requests traffic, opts ...ratelimit.Option) {
	f.rows = append(f.rows, featureRow(name, requests, withOptions(opts...), plainHTTPRate(f.plain, million)))
}

// addAgainst is add for a row in which httprate gets the same requests, and the given set-up.
func (f *features) addAgainst(name string, requests traffic, newPeer func() middleware, opts ...ratelimit.Option) {
	peer := serving("httprate, likewise", requests, func(*round) middleware { return newPeer() })
	f.rows = append(f.rows, featureRow(name, requests, withOptions(opts...), peer))
}

// addBuilt adds a row of plain requests, for middleware that options alone can't make.
func (f *features) addBuilt(name string, build builder) {
	f.rows = append(f.rows, featureRow(name, f.plain, build, plainHTTPRate(f.plain, million)))
}

// userKey is the context key of a request's user.
type userKey struct{}

// signedInRequests each have a user, and an API key of the given length.
func signedInRequests(keyLength int) traffic {
	return newRequests(func(r *http.Request, client int) {
		r.Header.Set("X-API-Key", fmt.Sprintf("%0*d", keyLength, client))
		*r = *r.WithContext(context.WithValue(r.Context(), userKey{}, fmt.Sprint(client)))
	})
}

func httprateByHeader() middleware {
	return httprate.LimitBy(million, time.Hour, func(r *http.Request) (string, error) {
		return r.Header.Get("X-Api-Key"), nil
	})
}

func (f *features) addKeys() {
	signedIn := signedInRequests(32)
	byHeader := ratelimit.WithKeyFunc(ratelimit.HeaderKeyFunc("X-API-Key"))
	composite := ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.MethodPathKeyFunc)
	f.addAgainst("Header key", signedIn, httprateByHeader, byHeader)
	f.addAgainst("Header key of 8 kB", signedInRequests(8<<10), httprateByHeader, byHeader)
	f.add("User key", signedIn, ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(userKey{})))
	f.add("IP + path key", signedIn, ratelimit.WithKeyFunc(ratelimit.IPPathKeyFunc))
	f.add("Composite key", signedIn, ratelimit.WithKeyFunc(composite))

	// All clients share each of these keys, so they need a higher limit.
	highLimit := ratelimit.WithPolicy("many")
	mux := http.NewServeMux()
	mux.Handle("GET /orders/{id}", http.NotFoundHandler())
	f.add("Path key", signedIn, highLimit, ratelimit.WithKeyFunc(ratelimit.PathKeyFunc))
	f.add("Method + path key", signedIn, highLimit, ratelimit.WithKeyFunc(ratelimit.MethodPathKeyFunc))
	f.add("Route key", signedIn, highLimit, ratelimit.WithKeyFunc(ratelimit.RouteKeyFunc(mux)))
}

// scatteredPrefixes returns 10.0.0.0/24, 10.0.2.0/24 and so on. The gaps keep them from
// being merged.
func scatteredPrefixes(n int) []netip.Prefix {
	prefixes := make([]netip.Prefix, n)
	for i := range prefixes {
		network := 2 * i
		addr := netip.AddrFrom4([4]byte{10, byte(network >> 8), byte(network), 0})
		prefixes[i] = netip.PrefixFrom(addr, 24)
	}
	return prefixes
}

func (f *features) addProxies() {
	const xff = "X-Forwarded-For"
	trustOne := ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/24")...)
	trustMany := ratelimit.WithTrustedProxies(scatteredPrefixes(10_000)...)
	short := proxiedRequests(xff, "%s, 10.0.0.2")
	long := proxiedRequests(xff, strings.Repeat("192.0.2.66, ", 4200)+"%s, 10.0.0.2")
	f.add("1 prefix, 2 entries", short, trustOne)
	f.add("1 prefix, 50 kB header", long, trustOne)
	f.add("10,000 prefixes, 2 entries", short, trustMany)
	f.add("10,000 prefixes, 50 kB header", long, trustMany)

	forwarded := proxiedRequests("Forwarded", "for=%s;proto=https, for=10.0.0.2")
	f.add("Forwarded", forwarded, trustOne, ratelimit.WithClientIPHeader("Forwarded"))
	f.add("TrustedProxyKeyFunc", proxiedRequests(xff, "%s"), ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc))
	f.add("TrustedProxiesKeyFunc", short, ratelimit.WithKeyFunc(ratelimit.TrustedProxiesKeyFunc("10.0.0.0/24")))
}

func (f *features) addHeaders() {
	all := ratelimit.HeadersX | ratelimit.HeadersSplit | ratelimit.HeadersIETF
	f.addAgainst("No headers", f.plain, silentHTTPRate, ratelimit.WithHeaders(ratelimit.HeadersNone))
	f.add("Split headers", f.plain, ratelimit.WithHeaders(ratelimit.HeadersSplit))
	f.add("IETF headers", f.plain, ratelimit.WithHeaders(ratelimit.HeadersIETF))
	f.add("All three families", f.plain, ratelimit.WithHeaders(all))
}

func (f *features) addPolicies() {
	kinds := []string{"fixed", "sliding", "monthly", "lockout"}
	for _, name := range kinds {
		f.add("Policy: "+name, f.plain, ratelimit.WithPolicy(name))
	}

	names := append([]string{"a", "b", "c", "d"}, kinds...)
	for _, n := range []int{2, 4, 8} {
		stacked := func() middleware { return stackedHTTPRate(n) }
		f.addAgainst(fmt.Sprint(n, " policies at once"), f.plain, stacked, ratelimit.WithPolicy(names[:n]...))
	}

	f.add("A dry run beside", f.plain, ratelimit.WithPolicy("a", "trial"))
	f.add("A plan", f.plain, ratelimit.WithChecks(func(r *http.Request) []ratelimit.Check {
		return []ratelimit.Check{{Plan: "pro", Key: r.RemoteAddr}}
	}))
}

func peerHost(r *http.Request) (string, error) {
	host, _, err := net.SplitHostPort(r.RemoteAddr)
	return host, err
}

// silentHTTPRate writes no headers.
func silentHTTPRate() middleware {
	return httprate.LimitBy(million, time.Hour, peerHost, httprate.WithResponseHeaders(httprate.ResponseHeaders{}))
}

// stackedHTTPRate is n limits, one inside another. Only one of them writes headers, which is quickest.
func stackedHTTPRate(n int) middleware {
	return func(next http.Handler) http.Handler {
		for range n - 1 {
			next = silentHTTPRate()(next)
		}
		return httprate.LimitBy(million, time.Hour, peerHost)(next)
	}
}

func (f *features) addObservers() {
	f.addBuilt("An observer", func(l *ratelimit.PolicyLimiter) middleware {
		l.Observe(func(context.Context, ratelimit.Event) {})
		return ratelimit.Middleware(l)
	})
	f.addBuilt("promlimit", func(l *ratelimit.PolicyLimiter) middleware {
		check(promlimit.Register(prometheus.NewRegistry(), l))
		return ratelimit.Middleware(l)
	})
	f.addBuilt("otellimit", func(l *ratelimit.PolicyLimiter) middleware {
		provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewManualReader()))
		check(otellimit.Register(provider, l))
		return ratelimit.Middleware(l)
	})
	f.addBuilt("The status page", func(l *ratelimit.PolicyLimiter) middleware {
		admin.New(l)
		return ratelimit.Middleware(l)
	})
}

// A wrappedLimiter hides the limiter's type from the middleware, as a user's own would.
type wrappedLimiter struct {
	ratelimit.Limiter
}

func (f *features) addExtras() {
	f.add("WithRefundIf, refunding", f.plain, ratelimit.WithRefundIf(func(int) bool { return true }))
	f.add("WithReservation", f.plain, ratelimit.WithReservation())
	f.addBuilt("MaxInFlight", func(*ratelimit.PolicyLimiter) middleware {
		return ratelimit.MaxInFlight(2)
	})
	queue := ratelimit.WithQueue(10, time.Second)
	f.add("WithQueue, with nobody waiting", f.plain, queue)
	f.addBuilt("MaxInFlight with a queue, with nobody waiting", func(*ratelimit.PolicyLimiter) middleware {
		return ratelimit.MaxInFlight(2, queue)
	})
	logging := func(*ratelimit.PolicyLimiter) middleware {
		limiter := newLimiter(ratelimit.WithLogger(slog.Default()))
		return ratelimit.Middleware(limiter, ratelimit.WithKeyFunc(ratelimit.UserIDKeyFunc(userKey{})))
	}
	f.rows = append(f.rows, featureRow("WithLogger, and a user key", signedInRequests(32), logging, plainHTTPRate(f.plain, million)))
	f.addBuilt("A wrapped limiter", func(l *ratelimit.PolicyLimiter) middleware {
		return ratelimit.Middleware(wrappedLimiter{Limiter: l})
	})
}

// addSizes varies the number of clients, for the peer too.
func (f *features) addSizes() {
	original := f.plain(0)
	request := original.Clone(original.Context())
	fewClients := requestsFrom(10, request)
	manyClients := requestsFrom(2*million, request)

	few := featureRow("10 clients", fewClients, withOptions(ratelimit.WithPolicy("many")), plainHTTPRate(fewClients, million))

	// The warm-up meets every client, so the timed ones are all known.
	many := featureRow("2M clients", manyClients, withOptions(ratelimit.WithPolicy("b")), plainHTTPRate(manyClients, million))
	many.warmUp = 2 * million

	// The warm-up fills the store, so each timed client evicts another.
	capped := func(*ratelimit.PolicyLimiter) middleware {
		store := ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(million))
		return ratelimit.Middleware(newLimiter(ratelimit.WithStore(store)), ratelimit.WithPolicy("b"))
	}
	atCap := featureRow("New clients, at the cap", manyClients, capped, plainHTTPRate(manyClients, million))
	atCap.warmUp = million

	f.rows = append(f.rows, few, many, atCap)
}
