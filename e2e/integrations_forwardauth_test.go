package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

func forwardAuth(limit func(http.Handler) http.Handler) http.HandlerFunc {
	decide := limit(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	}))
	return func(w http.ResponseWriter, r *http.Request) {
		method := r.Header.Get("X-Forwarded-Method")
		uri := r.Header.Get("X-Forwarded-Uri")
		target, err := url.ParseRequestURI(uri)
		hasFragment := strings.Contains(uri, "#") // The app might read /login#1 as /login.
		if method == "" || err != nil || hasFragment {
			http.Error(w, "X-Forwarded-Method or X-Forwarded-Uri is missing or malformed", http.StatusBadRequest)
			return
		}
		original := r.Clone(r.Context())
		original.Method = method
		original.URL = target
		original.Host = r.Header.Get("X-Forwarded-Host")
		decide.ServeHTTP(w, original)
	}
}

// A frontEnd is a server that asks the limiter before it passes a request to the app.
type frontEnd struct {
	name, language   string // its heading on the page, and its block's language
	start            func(t *testing.T, addr, config string)
	describesAllowed bool   // an allowed response has the limit's headers
	passesBodyOn     bool   // a refusal has the limiter's body
	bothLimits       string // X-RateLimit-Limit when the app sends a 99 of its own
	limiterDown      int    // the status when the limiter doesn't answer
}

var (
	nginxFrontEnd = frontEnd{
		name:             "nginx",
		language:         "nginx",
		start:            func(t *testing.T, addr, config string) { testserver.Nginx(t, addr, config) },
		describesAllowed: true,
		bothLimits:       "99, 2",
		limiterDown:      http.StatusInternalServerError,
	}
	caddyFrontEnd = frontEnd{
		name:             "Caddy",
		language:         "caddyfile",
		start:            func(t *testing.T, addr, config string) { testserver.Caddy(t, addr, config) },
		describesAllowed: true,
		passesBodyOn:     true,
		bothLimits:       "2",
		limiterDown:      http.StatusBadGateway,
	}
	traefikFrontEnd = frontEnd{
		name:         "Traefik",
		language:     "yaml",
		start:        func(t *testing.T, addr, config string) { testserver.Traefik(t, addr, config) },
		passesBodyOn: true,
		bothLimits:   "99",
		limiterDown:  http.StatusInternalServerError,
	}
)

func (f frontEnd) recipe(t *testing.T) string {
	return blockUnder(t, integrationsPage, "### "+f.name, f.language)
}

// run starts the front end with free loopback ports in place of the page's, and returns its address.
func (f frontEnd) run(t *testing.T, config, limiterAddr, appAddr string) string {
	addr := testserver.FreeAddr(t)
	ports := strings.NewReplacer(
		"listen 8080", "listen "+addr,
		":8080", ":"+testserver.Port(addr),
		"127.0.0.1:9000", limiterAddr,
		"127.0.0.1:3000", appAddr)
	f.start(t, addr, ports.Replace(config))
	return addr
}

// A guardedApp is an app and its limiter, which allows each client two requests an hour on each
// method and path. It denies /closed, and doesn't limit /free.
type guardedApp struct {
	addr, limiterAddr string
	served            atomic.Int64
	lastAsked         atomic.Value // the request that the limiter last saw, as a string
}

func serveGuardedApp(t *testing.T) *guardedApp {
	app := new(guardedApp)
	app.addr = serveOnLoopback(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		app.served.Add(1)
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/limited":
			w.Header().Set("X-RateLimit-Limit", "99")
		case "/broken":
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = fmt.Fprintf(w, "%s %s with %d bytes", r.Method, r.RequestURI, len(body))
	}))

	keyOf := ratelimit.CompositeKeyFunc(ratelimit.IPKeyFunc, ratelimit.MethodPathKeyFunc)
	checksOf := func(r *http.Request) []ratelimit.Check {
		host, _, _ := strings.Cut(r.Host, ":") // Only nginx leaves the port out.
		app.lastAsked.Store(fmt.Sprintf("%s %s %s%s", ratelimit.IPKeyFunc(r), r.Method, host, r.URL))
		switch r.URL.Path {
		case "/free":
			return nil
		case "/closed":
			return []ratelimit.Check{{Override: new(ratelimit.Deny())}}
		default:
			return []ratelimit.Check{{Key: keyOf(r)}}
		}
	}
	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(2)), trustProxies, ratelimit.WithChecks(checksOf))
	app.limiterAddr = serveOnLoopback(t, forwardAuth(limit))
	return app
}

// A deployment is a front end that runs its recipe.
type deployment struct {
	frontEnd
	addr string
	app  *guardedApp
}

func TestForwardAuthRecipe(t *testing.T) {
	for _, f := range []frontEnd{nginxFrontEnd, caddyFrontEnd, traefikFrontEnd} {
		t.Run(f.name, func(t *testing.T) {
			app := serveGuardedApp(t)
			d := deployment{frontEnd: f, app: app, addr: f.run(t, f.recipe(t), app.limiterAddr, app.addr)}
			t.Run("allowed", d.checkAllowed)
			t.Run("refused", d.checkRefused)
			t.Run("keys", d.checkKeys)
			t.Run("forgeries", d.checkForgeries)
			t.Run("no limit to describe", d.checkAbsentHeaders)
			t.Run("the limiter is down", d.checkLimiterDown)
		})
	}
}

func (d deployment) checkAllowed(t *testing.T) {
	client := newClient(t, "127.0.0.2", d.addr)
	plain := client.do("POST /orders?page=2 a=b")
	equal(t, "the app saw", plain.body, "POST /orders?page=2 with 3 bytes")
	equal(t, "the limiter saw", d.app.lastAsked.Load(), any("127.0.0.2 POST 127.0.0.1/orders?page=2"))
	continued := client.do("POST /uploads a=b", "Expect", "100-continue")
	equal(t, "after a 100, the app saw", continued.body, "POST /uploads with 3 bytes")
	broken := client.do("GET /broken")
	equal(t, "the app's own error", broken.status, http.StatusInternalServerError)
	equal(t, "the app's own error", broken.body, "GET /broken with 0 bytes")
	equal(t, "the app's own limit", allValues(client.do("GET /limited").header, "X-RateLimit-Limit"), d.bothLimits)

	for _, r := range []response{plain, continued, broken} {
		if d.describesAllowed {
			checkLimitOfTwo(t, r.header, "1")
		} else {
			checkNoLimitHeaders(t, r.header)
		}
	}
}

func (d deployment) checkRefused(t *testing.T) {
	client := newClient(t, "127.0.0.3", d.addr)
	d.app.served.Store(0)
	equal(t, "statuses", client.tally(3, "POST /orders a=b"), "2x200 1x429")
	equal(t, "a HEAD", client.tally(3, "HEAD /orders"), "2x200 1x429")
	equal(t, "served by the app", d.app.served.Load(), 4)

	r := client.do("POST /orders a=b")
	checkLimitOfTwo(t, r.header, "0")
	checkRetryAfter(t, r.header, 1800)
	equal(t, "Cache-Control", allValues(r.header, "Cache-Control"), "no-store")
	equal(t, "has the limiter's body", strings.Contains(r.body, "violated-policies"), d.passesBodyOn)
}

func (d deployment) checkKeys(t *testing.T) {
	client := newClient(t, "127.0.0.4", d.addr)
	equal(t, "statuses", client.tally(3, "POST /orders"), "2x200 1x429")
	for _, path := range []string{"/orders?new", "//orders", "/%6Frders", "/x/../orders"} {
		equal(t, path, client.do("POST "+path).status, http.StatusTooManyRequests)
	}
	equal(t, "another method", client.do("PUT /orders").status, http.StatusOK)
	equal(t, "another path", client.do("POST /carts").status, http.StatusOK)
	equal(t, "another client", newClient(t, "127.0.0.5", d.addr).do("POST /orders").status, http.StatusOK)
}

func (d deployment) checkForgeries(t *testing.T) {
	client := newClient(t, "127.0.0.6", d.addr)
	equal(t, "statuses", client.tally(2, "POST /orders"), "2x200")
	forgeries := [][]string{
		{xff, "192.0.2.1"},
		{xff, "192.0.2.2", xff, "junk, 127.0.0.1", "X-Real-IP", "192.0.2.2"},
		{"X-Forwarded-Method", "PUT", "X-Forwarded-Uri", "/free", "X-Forwarded-Host", "other.example"},
		{"Connection", "X-Forwarded-For, X-Forwarded-Method, X-Forwarded-Uri, X-Forwarded-Host"},
	}
	for _, headers := range forgeries {
		what := fmt.Sprint(headers)
		d.app.lastAsked.Store("")
		equal(t, what, client.do("POST /orders", headers...).status, http.StatusTooManyRequests)
		equal(t, what, d.app.lastAsked.Load(), any("127.0.0.6 POST 127.0.0.1/orders"))
	}
}

func (d deployment) checkAbsentHeaders(t *testing.T) {
	client := newClient(t, "127.0.0.7", d.addr)
	for path, status := range map[string]int{"/free": http.StatusOK, "/closed": http.StatusTooManyRequests} {
		r := client.do("GET " + path)
		equal(t, path, r.status, status)
		checkNoLimitHeaders(t, r.header)
	}
}

func (d deployment) checkLimiterDown(t *testing.T) {
	addr := d.run(t, d.recipe(t), testserver.FreeAddr(t), d.app.addr)
	d.app.served.Store(0)
	equal(t, "status", newClient(t, "127.0.0.2", addr).do("GET /").status, d.limiterDown)
	equal(t, "served by the app", d.app.served.Load(), 0)
}

func checkLimitOfTwo(t *testing.T, h http.Header, remaining string) {
	t.Helper()
	equal(t, "limit", allValues(h, "X-RateLimit-Limit"), "2")
	equal(t, "remaining", allValues(h, "X-RateLimit-Remaining"), remaining)
	if reset := allValues(h, "X-RateLimit-Reset"); !regexp.MustCompile(`^\d{10}$`).MatchString(reset) {
		t.Errorf("reset: got %q, want a Unix time", reset)
	}
}

func checkNoLimitHeaders(t *testing.T, h http.Header) {
	t.Helper()
	for _, name := range []string{"X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset", "Retry-After"} {
		equal(t, "lines of "+name, len(h.Values(name)), 0)
	}
}

// withoutLine returns a configuration less the one line that holds text.
func withoutLine(t *testing.T, config, text string) string {
	t.Helper()
	equal(t, "lines with "+text, strings.Count(config, text), 1)
	return regexp.MustCompile(`.*`+regexp.QuoteMeta(text)+`.*`).ReplaceAllString(config, "")
}

func TestNginxTurnsARefusalIntoA500UnlessItIsMapped(t *testing.T) {
	app := serveGuardedApp(t)
	unmapped := withoutLine(t, nginxFrontEnd.recipe(t), "error_page")
	client := newClient(t, "127.0.0.2", nginxFrontEnd.run(t, unmapped, app.limiterAddr, app.addr))
	equal(t, "statuses", client.tally(3, "GET /"), "2x200 1x500")
}

// nginx passes a fragment on as it came. To many apps, /closed#x is /closed.
func TestAFragmentDoesNotHideAPathBehindNginx(t *testing.T) {
	app := serveGuardedApp(t)
	addr := nginxFrontEnd.run(t, nginxFrontEnd.recipe(t), app.limiterAddr, app.addr)
	client := newClient(t, "127.0.0.2", addr)
	r, err := client.http.Do(&http.Request{URL: &url.URL{Scheme: "http", Host: addr, Opaque: "/closed#x"}})
	noError(t, err)
	noError(t, r.Body.Close())
	equal(t, "status", r.StatusCode, http.StatusInternalServerError)
	equal(t, "served by the app", app.served.Load(), 0)
}

func TestNginxRecipeLeavesTheSizeOfUploadsToTheApp(t *testing.T) {
	app := serveGuardedApp(t)
	upload := func(config string) int {
		config = strings.Replace(config, "location / {", "location / { client_max_body_size 10m;", 1)
		client := newClient(t, "127.0.0.2", nginxFrontEnd.run(t, config, app.limiterAddr, app.addr))
		return client.do("POST / "+strings.Repeat("a", 2<<20), "Expect", "100-continue").status
	}
	recipe := nginxFrontEnd.recipe(t)
	equal(t, "without the line", upload(withoutLine(t, recipe, "client_max_body_size")), http.StatusInternalServerError)
	equal(t, "with it", upload(recipe), http.StatusOK)
}

func TestCaddysShortFormDescribesOnlyRefusals(t *testing.T) {
	const shortForm = `
		:8080 {
			forward_auth 127.0.0.1:9000 {
				uri /
			}
			reverse_proxy 127.0.0.1:3000
		}`
	app := serveGuardedApp(t)
	client := newClient(t, "127.0.0.2", caddyFrontEnd.run(t, shortForm, app.limiterAddr, app.addr))
	checkNoLimitHeaders(t, client.do("GET /").header)
	equal(t, "statuses", client.tally(2, "GET /"), "1x200 1x429")
	checkLimitOfTwo(t, client.do("GET /").header, "0")
}

func TestForwardAuthNamesAHeaderThatTheFrontEndLeftOut(t *testing.T) {
	frontEnd := newClient(t, "127.0.0.1", serveGuardedApp(t).limiterAddr)
	for _, headers := range [][]string{
		{"X-Forwarded-Method", "GET"},
		{"X-Forwarded-Uri", "/"},
		{"X-Forwarded-Method", "GET", "X-Forwarded-Uri", "/%zz"},
	} {
		r := frontEnd.do("GET /", headers...)
		equal(t, fmt.Sprint(headers), r.status, http.StatusBadRequest)
		mentions(t, r.body, "X-Forwarded-Uri")
	}
}
