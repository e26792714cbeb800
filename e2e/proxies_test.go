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
		server.Listener, addr = listener, "unix:"+path
	}
	server.Start()
	t.Cleanup(server.Close)
	return addr
}

func startNginx(t *testing.T, upstream string) string {
	dir, addr := testserver.Dir(t), testserver.FreeAddr(t)
	config := testserver.WriteFile(t, dir, "nginx.conf", fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid; error_log stderr;
		events {}
		http {
			access_log off;
			client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			upstream app { server %s; }
			server {
				listen %s;
				location / {
					proxy_pass http://app;
					proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
					proxy_set_header X-Real-IP $remote_addr;
				}
			}
		}`, upstream, addr))
	return testserver.Start(t, dir, addr, "nginx", "-e", "stderr", "-p", dir, "-c", config).Addr
}

func startHAProxy(t *testing.T, upstream string) string {
	dir, addr := testserver.Dir(t), testserver.FreeAddr(t)
	config := testserver.WriteFile(t, dir, "haproxy.cfg", fmt.Sprintf(`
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
	type (
		opts    = []ratelimit.Option
		proxies = []func(*testing.T, string) string
	)
	unix := ratelimit.WithTrustedUnixSocket()
	for name, c := range map[string]struct {
		network   string
		innermost proxies // from the app outwards
		opts      opts
	}{
		"no proxy":                            {"tcp", nil, opts{trustProxies}},
		"nginx":                               {"tcp", proxies{startNginx}, opts{trustProxies}},
		"nginx's X-Real-IP":                   {"tcp", proxies{startNginx}, opts{trustProxies, ratelimit.WithClientIPHeader("X-Real-IP")}},
		"HAProxy":                             {"tcp", proxies{startHAProxy}, opts{trustProxies}},
		"HAProxy, by key function":            {"tcp", proxies{startHAProxy}, opts{trustProxies, ratelimit.WithKeyFunc(ratelimit.TrustedProxyKeyFunc)}},
		"Go's ReverseProxy":                   {"tcp", proxies{startReverseProxy}, opts{trustProxies}},
		"nginx then HAProxy":                  {"tcp", proxies{startHAProxy, startNginx}, opts{trustProxies}},
		"HAProxy then nginx, by hops":         {"tcp", proxies{startNginx, startHAProxy}, opts{ratelimit.WithTrustedHops(2)}},
		"nginx on a unix socket":              {"unix", proxies{startNginx}, opts{unix}},
		"nginx then HAProxy on a unix socket": {"unix", proxies{startHAProxy, startNginx}, opts{unix, trustProxies}},
	} {
		t.Run(name, func(t *testing.T) {
			addr := startApp(t, c.network, c.opts...)
			for _, start := range c.innermost {
				addr = start(t, addr)
			}
			for _, from := range []string{"127.0.0.2", "127.0.0.3"} {
				client := newClient(t, from, addr)
				for i, want := range []string{"200 2", "200 1", "200 0", "429 0"} {
					forged := fmt.Sprint("192.0.2.", i)
					r := client.do("GET /", []string{
						"X-Forwarded-For", forged, "X-Forwarded-For", "junk, 127.0.0.1", "X-Real-IP", forged, "CF-Connecting-IP", forged,
					}[:min(i, 2)*4]...)
					equal(t, from, fmt.Sprint(r.status, " ", r.header.Get("X-RateLimit-Remaining")), want)
					if r.status == http.StatusOK {
						equal(t, "the client", r.body, from)
					}
				}
			}
		})
	}
}

func TestAClientThatMakesTheProxyDropTheListIsNotExempt(t *testing.T) {
	app := startApp(t, "tcp", trustProxies, ratelimit.WithSkip(ratelimit.FromNetworks(ratelimit.MustParsePrefixes("127.0.0.1")...)))
	// The outer proxy passes Connection on; the inner one then drops the list that names the client.
	inner, err := url.Parse("http://" + startReverseProxy(t, app))
	noError(t, err)
	outer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(inner)
		r.SetXForwarded()
		r.Out.Header["Connection"] = r.In.Header["Connection"]
	}})
	defer outer.Close()
	client := newClient(t, "127.0.0.2", outer.Listener.Addr().String())
	equal(t, "the client", client.do("GET /", "Connection", "X-Forwarded-For").body, "127.0.0.1")
	equal(t, "statuses", client.tally(4, "GET /", "Connection", "X-Forwarded-For"), "2x200 2x429")
}
