package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
)

const (
	recipesPage      = "../docs/recipes.md"
	integrationsPage = "../docs/integrations.md"
)

// TestRecipesAreTheCodeThatTestsRun keeps the docs from drifting away from the tests, and
// from the example that TestCustomKeyExample runs.
func TestRecipesAreTheCodeThatTestsRun(t *testing.T) {
	recipes := []struct{ page, heading, source string }{
		{page: recipesPage, heading: "## Rules by route, from a file", source: "recipes_test.go"},
		{page: recipesPage, heading: "## A byte limit on a reader", source: "recipes_test.go"},
		{page: recipesPage, heading: "## IPv4 by prefix", source: "../examples/customkey/main.go"},
		{page: integrationsPage, heading: "## connect-go", source: "integrations_connect_test.go"},
		{page: integrationsPage, heading: "## OpenAI's SDKs", source: "integrations_openai_test.go"},
		{page: integrationsPage, heading: "## Go's ReverseProxy", source: "integrations_reverseproxy_test.go"},
		{page: integrationsPage, heading: "## Messages on a WebSocket", source: "integrations_websocket_test.go"},
		{page: integrationsPage, heading: "## Forward auth", source: "integrations_forwardauth_test.go"},
	}
	for _, recipe := range recipes {
		code := blockUnder(t, recipe.page, recipe.heading, "go")
		if !strings.Contains(readFile(t, recipe.source), code) {
			t.Errorf("the code under %q differs from %s", recipe.heading, recipe.source)
		}
	}
}

// blockUnder returns the first block in a language that follows a heading of a page.
func blockUnder(t *testing.T, page, heading, language string) string {
	t.Helper()
	_, rest, _ := strings.Cut(readFile(t, page), "\n"+heading+"\n")
	block := regexp.MustCompile("(?ms)^```" + language + "\n(.*?)^```").FindStringSubmatch(rest)
	if block == nil {
		t.Fatalf("%s has no %s block under %q", page, language, heading)
	}
	return block[1]
}

func checksByRoute(file []byte) (func(*http.Request) []ratelimit.Check, error) {
	var rules map[string]*ratelimit.Policy
	if err := json.Unmarshal(file, &rules); err != nil {
		return nil, err
	}
	patterns := http.NewServeMux()
	for pattern := range rules {
		patterns.Handle(pattern, http.NotFoundHandler())
	}
	routeOf := ratelimit.RouteKeyFunc(patterns)
	return func(r *http.Request) []ratelimit.Check {
		route := routeOf(r)
		return []ratelimit.Check{{Policy: "rate", Key: route + " " + ratelimit.IPKeyFunc(r), Override: rules[route]}}
	}, nil
}

func TestRulesByRouteRecipe(t *testing.T) {
	file := blockUnder(t, recipesPage, "## Rules by route, from a file", "json")
	checks, err := checksByRoute([]byte(file))
	noError(t, err)

	synctest.Test(t, func(t *testing.T) {
		limiter, err := ratelimit.NewLimiter(ratelimit.Policies{"rate": ratelimit.PerSecond(10)})
		noError(t, err)
		handler := ratelimit.Middleware(limiter, ratelimit.WithChecks(checks))(http.NotFoundHandler())

		steps := []struct {
			client, method, path string
			servedOf100          int
		}{
			{client: "203.0.113.7", method: "POST", path: "/signup", servedOf100: 3},
			{client: "203.0.113.7", method: "POST", path: "//signup", servedOf100: 0},
			{client: "203.0.113.8", method: "POST", path: "/signup", servedOf100: 3},
			{client: "203.0.113.7", method: "GET", path: "/files/a", servedOf100: 60},
			{client: "203.0.113.7", method: "GET", path: "/files/b", servedOf100: 0},
			{client: "203.0.113.7", method: "GET", path: "/internal/keys", servedOf100: 0},
			{client: "203.0.113.7", method: "GET", path: "/signup", servedOf100: 10},
			{client: "203.0.113.7", method: "GET", path: "/other", servedOf100: 0},
		}
		for _, step := range steps {
			served := 0
			for range 100 {
				w, r := httptest.NewRecorder(), httptest.NewRequest(step.method, step.path, nil)
				r.RemoteAddr = step.client + ":41000"
				handler.ServeHTTP(w, r)
				if w.Code == http.StatusNotFound {
					served++
				}
			}
			equal(t, step.client+" "+step.method+" "+step.path, served, step.servedOf100)
		}
	})

	_, err = checksByRoute([]byte(`{"/": "5/fortnight"}`))
	if err == nil {
		t.Fatal("a bad rule gave no error")
	}
	mentions(t, err.Error(), "fortnight")
}

type limitedReader struct {
	ctx     context.Context
	source  io.Reader
	limiter *ratelimit.PolicyLimiter
	key     string
}

func (r limitedReader) Read(p []byte) (int, error) {
	const largestRead = 32 << 10 // at most the policy's burst
	n, err := r.source.Read(p[:min(len(p), largestRead)])
	if n == 0 {
		return 0, err // A Cost of 0 isn't free.
	}
	if err := r.limiter.Wait(r.ctx, ratelimit.Check{Policy: "bytes", Key: r.key, Cost: n}); err != nil {
		return n, err
	}
	return n, err
}

func TestByteLimitRecipe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policies, err := ratelimit.ParsePolicies("bytes = 1000000/s burst 100000")
		noError(t, err)
		limiter, err := ratelimit.NewLimiter(policies)
		noError(t, err)
		upload := make([]byte, 3_100_000)

		start := time.Now()
		read, err := io.ReadAll(limitedReader{ctx: t.Context(), source: bytes.NewReader(upload), limiter: limiter, key: "a"})
		noError(t, err)
		equal(t, "bytes read", len(read), len(upload))
		equal(t, "the time for what exceeds the burst", time.Since(start), 3*time.Second)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = io.ReadAll(limitedReader{ctx: ctx, source: bytes.NewReader(upload), limiter: limiter, key: "b"})
		equal(t, "a deadline ends it", errors.Is(err, context.DeadlineExceeded), true)
	})
}
