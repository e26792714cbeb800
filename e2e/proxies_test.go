package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// Proxies connect from 127.0.0.1, and clients from other loopback addresses.
var trustProxies = ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("127.0.0.1")...)

// startApp serves the resolved client's address, and returns where: "host:port" or "unix:path".
func startApp(t *testing.T, network string, opts ...ratelimit.Option) string {
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(3)), opts...)
	server := httptest.NewUnstartedServer(limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, ratelimit.GetClientIP(r))
	})))

	addr := server.Listener.Addr().String()
	if network == "unix" {
		path := filepath.Join(testserver.Dir(t), "app.sock")
		listener, err := net.Listen("unix", path)
		noError(t, err)
		noError(t, server.Listener.Close())
		server.Listener = listener
		addr = "unix:" + path
	}

	server.Start()
	t.Cleanup(server.Close)
	return addr
}

// A startProxy starts a proxy in front of upstream, and returns the proxy's address.
type startProxy func(t *testing.T, upstream string) string

func startNginx(t *testing.T, upstream string) string {
	return startNginxWith(t, upstream, `
		location / {
			proxy_pass http://app;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_set_header X-Real-IP $remote_addr;
		}`)
}

// startNginxWith starts nginx with locations in which upstream is called "app".
func startNginxWith(t *testing.T, upstream, locations string) string {
	addr := testserver.FreeAddr(t)
	testserver.Nginx(t, addr, fmt.Sprintf(`
		upstream app { server %s; }
		server {
			listen %s;
			%s
		}`, upstream, addr, locations))
	return addr
}

// caddyTrusting starts a Caddy that believes the X-Forwarded-For of these peers.
func caddyTrusting(peers ...string) startProxy {
	return func(t *testing.T, upstream string) string {
		addr := testserver.FreeAddr(t)
		testserver.Caddy(t, addr, fmt.Sprintf(`
			:%s {
				reverse_proxy %s {
					trusted_proxies %s
				}
			}`, testserver.Port(addr), upstream, strings.Join(peers, " ")))
		return addr
	}
}

// traefikTrusting starts a Traefik that believes the X-Forwarded-For of these peers.
func traefikTrusting(peers ...string) startProxy {
	return func(t *testing.T, upstream string) string {
		addr := testserver.FreeAddr(t)
		testserver.Traefik(t, addr, fmt.Sprintf(`
http:
  routers:
    app: {rule: 'PathPrefix("/")', service: app}
  services:
    app: {loadBalancer: {servers: [{url: "http://%s"}]}}
`, upstream), peers...)
		return addr
	}
}

func startHAProxy(t *testing.T, upstream string) string {
	dir := testserver.Dir(t)
	addr := testserver.FreeAddr(t)
	config := testserver.WriteFile(t, dir, "haproxy.cfg", fmt.Sprintf(`
		resolvers default # An empty section keeps HAProxy away from the system's name server.
		listen app
			mode http
			option forwardfor
			maxconn 100
			timeout connect 5s
			timeout client 5s
			timeout server 5s
			bind %s
			server app %s
`, addr, strings.Replace(upstream, "unix:", "unix@", 1)))
	return testserver.Start(t, dir, addr, "haproxy", "-db", "-n", "100", "-f", config).Addr
}

func startReverseProxy(t *testing.T, upstream string) string {
	server := httptest.NewServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: upstream}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestBehindRealProxies(t *testing.T) {
	tests := []struct {
		name    string
		network string       // on which the app listens
		proxies []startProxy // in the order that a request meets them
		opts    []ratelimit.Option
	}{
		{
			name:    "no proxy",
			network: "tcp",
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "nginx",
			network: "tcp",
			proxies: []startProxy{startNginx},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "nginx's X-Real-IP",
			network: "tcp",
			proxies: []startProxy{startNginx},
			opts:    []ratelimit.Option{trustProxies, ratelimit.WithClientIPHeader("X-Real-IP")},
		},
		{
			name:    "HAProxy",
			network: "tcp",
			proxies: []startProxy{startHAProxy},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "HAProxy, by key function",
			network: "tcp",
			proxies: []startProxy{startHAProxy},
			opts:    []ratelimit.Option{trustProxies, ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc)},
		},
		{
			name:    "Go's ReverseProxy",
			network: "tcp",
			proxies: []startProxy{startReverseProxy},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "Caddy",
			network: "tcp",
			proxies: []startProxy{caddyTrusting()},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "Traefik",
			network: "tcp",
			proxies: []startProxy{traefikTrusting()},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "nginx then Caddy",
			network: "tcp",
			proxies: []startProxy{startNginx, caddyTrusting("127.0.0.1")},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "nginx then Traefik",
			network: "tcp",
			proxies: []startProxy{startNginx, traefikTrusting("127.0.0.1")},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "nginx then HAProxy",
			network: "tcp",
			proxies: []startProxy{startNginx, startHAProxy},
			opts:    []ratelimit.Option{trustProxies},
		},
		{
			name:    "HAProxy then nginx, by hops",
			network: "tcp",
			proxies: []startProxy{startHAProxy, startNginx},
			opts:    []ratelimit.Option{ratelimit.WithTrustedHops(2)},
		},
		{
			name:    "nginx on a unix socket",
			network: "unix",
			proxies: []startProxy{startNginx},
			opts:    []ratelimit.Option{ratelimit.WithTrustedUnixSocket()},
		},
		{
			name:    "nginx then HAProxy on a unix socket",
			network: "unix",
			proxies: []startProxy{startNginx, startHAProxy},
			opts:    []ratelimit.Option{ratelimit.WithTrustedUnixSocket(), trustProxies},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			addr := startApp(t, test.network, test.opts...)
			for _, start := range slices.Backward(test.proxies) {
				addr = start(t, addr)
			}
			checkForgeriesGainNothing(t, "127.0.0.2", addr)
			checkForgeriesGainNothing(t, "127.0.0.3", addr)
		})
	}
}

// checkForgeriesGainNothing wants a client to be known by its own address and to get three
// requests, whatever it claims in its headers.
func checkForgeriesGainNothing(t *testing.T, from, serverAddr string) {
	forgeList := func(ip string) []string {
		return []string{xff, ip, xff, "junk, 127.0.0.1"}
	}
	forgeAll := func(ip string) []string {
		return append(forgeList(ip), "X-Real-IP", ip, "CF-Connecting-IP", ip)
	}
	requests := []struct {
		headers   []string
		status    int
		remaining string
	}{
		{status: http.StatusOK, remaining: "2"},
		{headers: forgeList("192.0.2.1"), status: http.StatusOK, remaining: "1"},
		{headers: forgeAll("192.0.2.2"), status: http.StatusOK, remaining: "0"},
		{headers: forgeAll("192.0.2.3"), status: http.StatusTooManyRequests, remaining: "0"},
	}

	client := newClient(t, from, serverAddr)
	for _, request := range requests {
		r := client.do("GET /", request.headers...)
		equal(t, from+": status", r.status, request.status)
		equal(t, from+": remaining", r.header.Get("X-RateLimit-Remaining"), request.remaining)
		if r.status == http.StatusOK {
			equal(t, "the client", r.body, from)
		}
	}
}

func TestCaddyAndTraefikReplaceTheListOfAProxyThatTheyDoNotTrust(t *testing.T) {
	for name, start := range map[string]startProxy{"Caddy": caddyTrusting(), "Traefik": traefikTrusting()} {
		addr := startNginx(t, start(t, startApp(t, "tcp", trustProxies)))
		equal(t, name+": the client", newClient(t, "127.0.0.2", addr).do("GET /").body, "127.0.0.1")
	}
}

func TestAClientThatMakesTheProxyDropTheListIsNotExempt(t *testing.T) {
	exemptProxies := ratelimit.WithSkip(ratelimit.FromNetworks(ratelimit.MustParsePrefixes("127.0.0.1")...))
	app := startApp(t, "tcp", trustProxies, exemptProxies)

	// The outer proxy passes Connection on. The inner one then drops the list that names the client.
	inner, err := url.Parse("http://" + startReverseProxy(t, app))
	noError(t, err)
	outer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(inner)
		r.SetXForwarded()
		r.Out.Header["Connection"] = r.In.Header["Connection"]
	}})
	defer outer.Close()

	client := newClient(t, "127.0.0.2", outer.Listener.Addr().String())
	equal(t, "the client", client.do("GET /", "Connection", xff).body, "127.0.0.1")
	equal(t, "statuses", client.tally(4, "GET /", "Connection", xff), "2x200 2x429")
}
