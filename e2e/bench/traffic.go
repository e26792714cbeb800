package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// clients is the number of clients in a row that doesn't name another.
const clients = 1024

// ipv4 returns the address of the ith client.
func ipv4(i int) string {
	return fmt.Sprintf("%d.%d.%d.%d", 200+(i>>24), byte(i>>16), byte(i>>8), byte(i))
}

// shuffledKeys returns n addresses in a random order, laid out in that order, so
// that reading a key is not what is timed.
func shuffledKeys(n int, seed uint64) []string {
	keys := make([]string, n)
	random := rand.New(rand.NewPCG(seed, 0))
	for i, client := range random.Perm(n) {
		keys[i] = strings.Clone(ipv4(client))
	}
	return keys
}

// lazyKeys makes its n keys when they are first needed, so that a row which isn't
// selected costs nothing.
func lazyKeys(n int) func() []string {
	return sync.OnceValue(func() []string { return shuffledKeys(n, 1) })
}

// traffic gives the request for each call.
type traffic func(i int) *http.Request

// newRequests returns a request for each client in turn, with the context and headers
// that a server gives them. Each is passed to edit first.
func newRequests(edit func(r *http.Request, client int)) traffic {
	ctx := context.WithValue(context.Background(), http.ServerContextKey, &http.Server{})
	ctx = context.WithValue(ctx, http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8080})

	requests := make([]*http.Request, clients)
	for i := range requests {
		r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/orders/recent", nil)
		r.Header.Set("User-Agent", "bench")
		r.Header.Set("Accept", "*/*")
		r.RemoteAddr = ipv4(i) + ":50000"
		edit(r, i)
		requests[i] = r
	}
	return func(i int) *http.Request { return requests[i%clients] }
}

// plainRequests come straight from IPv4 clients.
func plainRequests() traffic {
	return newRequests(func(*http.Request, int) {})
}

// proxiedRequests come from a proxy at 10.0.0.1, which sets a header. The format of its
// value has a %s for the client's address.
func proxiedRequests(header, format string) traffic {
	return newRequests(func(r *http.Request, client int) {
		r.RemoteAddr = "10.0.0.1:41000"
		r.Header.Set(header, fmt.Sprintf(format, ipv4(client)))
	})
}

// requestsFrom sends one request again and again, from each of n addresses in turn, so
// that millions of clients don't need millions of requests. It serves one caller only.
func requestsFrom(n int, r *http.Request) traffic {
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
