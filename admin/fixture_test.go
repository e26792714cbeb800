package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
)

// A fixture is a limiter and its status page, which trusts the proxies in 10.0.0.0/8.
type fixture struct {
	*testing.T
	limiter *ratelimit.PolicyLimiter
	handler http.Handler
}

func newFixture(t *testing.T, store ratelimit.Store, opts ...Option) fixture {
	t.Helper()
	policies, err := ratelimit.ParsePolicies("default = 2/day; trial = 1/day dry-run")
	if err != nil {
		t.Fatal(err)
	}
	limiter, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		t.Fatal(err)
	}
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))
	return fixture{T: t, limiter: limiter, handler: resolve(New(limiter, opts...))}
}

// call asks the limiter n times.
func (f fixture) call(n int, policy, key string) {
	for range n {
		_, _ = f.limiter.Allow(f.Context(), ratelimit.Check{Policy: policy, Key: key})
	}
}

// send makes a request of the page. The headers are names and values in turn.
func (f fixture) send(method, target, form string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

// get returns the page.
func (f fixture) get() page {
	f.Helper()
	return f.sendForJSON(http.MethodGet, "")
}

// post returns the page that answers a URL-encoded form.
func (f fixture) post(form string) page {
	f.Helper()
	return f.sendForJSON(http.MethodPost, form)
}

func (f fixture) sendForJSON(method, form string) page {
	f.Helper()
	w := f.send(method, "/any/path", form, "Accept", "application/json")
	var p page
	if err := json.NewDecoder(w.Body).Decode(&p); err != nil {
		f.Fatal(err)
	}
	return p
}

// want checks that got prints as want.
func (f fixture) want(what string, got any, want string) {
	f.Helper()
	if fmt.Sprint(got) != want {
		f.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func resolveForm(peer, header string) string {
	return url.Values{"action": {"resolve"}, "peer": {peer}, "header": {header}}.Encode()
}
