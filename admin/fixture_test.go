package admin

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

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
	return newFixtureFor(t, "default = 2/day; trial = 1/day dry-run", store, opts...)
}

func newFixtureFor(t *testing.T, policyText string, store ratelimit.Store, opts ...Option) fixture {
	t.Helper()
	policies, err := ratelimit.ParsePolicies(policyText)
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
	f.check(n, ratelimit.Check{Policy: policy, Key: key})
}

// check asks the limiter n times, and counts the calls that it allows.
func (f fixture) check(n int, checks ...ratelimit.Check) (allowed int) {
	for range n {
		if d, _ := f.limiter.Allow(f.Context(), checks...); d.Allowed {
			allowed++
		}
	}
	return allowed
}

// send makes a request of the page. The headers are names and values in turn.
func (f fixture) send(method, target, form string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, target, strings.NewReader(form))
	r.RemoteAddr = "127.0.0.1:1234"
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	f.handler.ServeHTTP(w, r)
	return w
}

// A reply is the page's JSON, as a script reads it.
type reply struct {
	page
	Lookup struct {
		Key   string
		Usage []usageRow
	} `json:"lookup"`
	Change struct{ Before []usageRow } `json:"change"`
}

type usageRow struct {
	Policy, Key string
	Used        int
	Remaining   *int
	Allowed     *bool
	DryRun      bool      `json:"dry_run"`
	LockedUntil time.Time `json:"locked_until"`
}

func (u usageRow) String() string {
	text := fmt.Sprint(strings.TrimSpace(u.Policy+" "+u.Key), ": ", u.Used, " used")
	if u.Remaining != nil {
		text += fmt.Sprint(", ", *u.Remaining, " left")
	}
	if u.Allowed != nil && !*u.Allowed {
		text += ", refused"
	}
	if u.DryRun {
		text += ", dry run"
	}
	if !u.LockedUntil.IsZero() {
		text += ", locked until " + u.LockedUntil.Format(time.TimeOnly)
	}
	return text + ";"
}

// A shown is a page as a browser has it.
type shown struct {
	url    string
	status int
	html   string
}

// browse posts a form as a browser does, and follows the redirect.
func (f fixture) browse(form string) shown {
	f.Helper()
	w := f.send(http.MethodPost, "/?section=key", form)
	f.want("the status of a browser's POST", w.Code, "303")
	return f.open(w.Header().Get("Location"))
}

func (f fixture) open(location string) shown {
	query, _, _ := strings.Cut(location, "#")
	w := f.send(http.MethodGet, "/"+query, "")
	return shown{url: location, status: w.Code, html: w.Body.String()}
}

// view returns the form field that stands for this page's key.
func (s shown) view() string {
	query, _, _ := strings.Cut(s.url, "#")
	return strings.TrimPrefix(query, "?")
}

var tags = regexp.MustCompile(`<[^>]*>`)

// shows checks that the page's text has each phrase.
func (f fixture) shows(s shown, phrases ...string) {
	f.Helper()
	_, body, _ := strings.Cut(s.html, "</style>")
	text := strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(body, " "))), " ")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			f.Errorf("no %q in: %.3000s", phrase, text)
		}
	}
}

// get returns the page.
func (f fixture) get() reply {
	f.Helper()
	return f.sendForJSON(http.MethodGet, "")
}

// post returns the page that answers a URL-encoded form.
func (f fixture) post(form string) reply {
	f.Helper()
	return f.sendForJSON(http.MethodPost, form)
}

func (f fixture) sendForJSON(method, form string) reply {
	f.Helper()
	w := f.send(method, "/any/path", form, "Accept", "application/json")
	var p reply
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
