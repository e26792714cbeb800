package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/driver"
)

type fixture struct {
	*testing.T
	limiter *ratelimit.PolicyLimiter
	handler http.Handler
}

func newFixture(t *testing.T, store ratelimit.Store, opts ...Option) fixture {
	policies, _ := ratelimit.ParsePolicies("default = 2/day; trial = 1/day dry-run")
	l, err := ratelimit.NewLimiter(policies, ratelimit.WithStore(store))
	if err != nil {
		t.Fatal(err)
	}
	resolve := ratelimit.ResolveClientIP(ratelimit.WithTrustedProxies(ratelimit.MustParsePrefixes("10.0.0.0/8")...))
	return fixture{t, l, resolve(New(l, opts...))}
}

func (f fixture) call(n int, policy, key string) {
	for range n {
		_, _ = f.limiter.Allow(f.Context(), ratelimit.Check{Policy: policy, Key: key})
	}
}

func (f fixture) send(method, target, form string, headers ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, strings.NewReader(form))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	f.handler.ServeHTTP(w, r)
	return w
}

// json returns the page for a GET, or for a POST of the form if there is one.
func (f fixture) json(form string) (p page) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[form == ""]
	if err := json.NewDecoder(f.send(method, "/any/path", form, "Accept", "application/json").Body).Decode(&p); err != nil {
		f.Fatal(err)
	}
	return p
}

func (f fixture) want(what string, got any, want string) {
	f.Helper()
	if fmt.Sprint(got) != want {
		f.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func TestCountsAndPlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ratelimit.NewMemoryStore(ratelimit.WithMaxKeys(2)))
		f.call(5, "", "k")
		time.Sleep(25 * time.Second)
		f.call(3, "trial", "k")
		f.call(1, "", "another")
		p := f.json("")
		f.want("totals", []any{p.Policies[0].Text, p.Policies[0].counts, p.Policies[1].counts}, "[2/day {3 3 0} {1 0 2}]")
		f.want("the last steps", p.Policies[0].Recent[steps-3:], "[{2 3 0} {0 0 0} {1 0 0}]")
		f.want("the store", p.Store, "{false true  2 1}")
		f.want("refused", len(p.MostRefused), "2")

		enforced := ratelimit.Policies{"default": ratelimit.Per(2, 24*time.Hour), "trial": ratelimit.Per(1, 24*time.Hour)}
		f.want("SetPolicies", f.limiter.SetPolicies(enforced), "<nil>")
		f.call(10, "trial", "k")
		f.want("once enforced", f.json("").MostRefused[0].Result, "refused")

		time.Sleep(20 * time.Minute)
		p = f.json("")
		f.want("later", []any{p.Policies[0].counts, p.Policies[0].Recent == [steps]counts{}, p.MostRefused}, "[{3 3 0} true []]")
	})
}

func TestOnlyAddressesAndUsersAreShown(t *testing.T) {
	named := WithKeyLabel(func(key string) string { return map[string]string{"header:known": "Acme"}[key] })
	for key, want := range map[string]string{
		"203.0.113.7":                       "203.0.113.7 true",
		"ip:2001:db8::/64":                  "ip:2001:db8::/64 true",
		"user:42":                           "user:42 true",
		"user:\u202e\xff":                   `"user:\u202e\xff" false`,
		"user:" + strings.Repeat("x", 9000): "user:" + strings.Repeat("x", 195) + "… false",
		"header:known":                      "Acme false",
		"s3cret":                            "fingerprint 1ec1c26b50d5 false",
		"ip:::1%s3cret":                     "fingerprint",
		"203.0.113.7:/reset/s3cret":         "fingerprint",
	} {
		f := newFixture(t, ratelimit.NewMemoryStore(), named)
		f.call(3, "", key)
		top := f.json("").MostRefused[0]
		f.want(fmt.Sprintf("%.20q is shown as %v", key, top), strings.HasPrefix(fmt.Sprint(top.Label, " ", top.Exact), want), "true")
		f.want("a secret in the page", strings.Contains(f.send(http.MethodGet, "/", "").Body.String(), "s3cret"), "false")
	}
}

func TestTheMostRefusedAreFoundInBoundedMemory(t *testing.T) {
	var top topKeys
	for i := range 100_000 {
		key := fmt.Sprint(i)
		if i%100 == 0 {
			key = "heavy"
		}
		top.add(&ratelimit.Event{Key: key}, 0, func(key string) (string, bool) { return key, true })
		if len(top.current) > trackedKeys {
			t.Fatalf("%d keys are held", len(top.current))
		}
	}
	keys, total := top.list(0)
	if first := keys[0]; total != 100_000 || first.Label != "heavy" || first.AtLeast > 1000 || first.AtLeast < 800 {
		t.Errorf("got %+v, want heavy with up to 1,000", first)
	}
}

func TestLookUpAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, ratelimit.NewMemoryStore())
		f.call(2, "", "user:42")
		const reset, spent = "action=reset&key=user:42", "[{default false 2 0 12h0m0s 24h0m0s}]"
		for what, c := range map[string]struct {
			w      *httptest.ResponseRecorder
			status string
		}{
			"GET":               {f.send(http.MethodGet, "/?"+reset, ""), "200"},
			"PUT":               {f.send(http.MethodPut, "/", reset), "405"},
			"in the URL":        {f.send(http.MethodPost, "/?"+reset, ""), "400"},
			"cross-site":        {f.send(http.MethodPost, "/", reset, "Sec-Fetch-Site", "cross-site"), "403"},
			"another origin":    {f.send(http.MethodPost, "/", reset, "Origin", "https://other.example"), "403"},
			"an unknown policy": {f.send(http.MethodPost, "/", reset+"&policy=typo"), "400"},
			"no key":            {f.send(http.MethodPost, "/", "action=reset"), "400"},
			"too large":         {f.send(http.MethodPost, "/", reset+"&x="+strings.Repeat("x", maxFormBytes)), "413"},
		} {
			f.want(what, c.w.Code, c.status)
		}
		f.want("as pasted", f.json("action=lookup&key=+user:42%0A").Lookup.Usage, spent)
		f.want("reset", *f.json(reset).Lookup, "{user:42 "+spent+" true has been reset. This is how it stood before}")
		f.call(2, "", "user:42 ")
		f.want("a key with a space", f.json("action=reset&key=user:42+").Lookup.Usage, spent)
		f.call(2, "", "2001:db8:1:2::/64")
		f.want("by an exact IPv6 address", f.json("action=reset&key=2001:DB8:1:2::5").Lookup.Usage, spent)
		f.want("afterwards", f.json("action=lookup&policy=default&key=user:42").Lookup.Usage, "[]")
	})
}

type downStore struct{}

func (downStore) Do(context.Context, driver.Action, []driver.Op) error {
	return errors.New("no <route>")
}

func TestAStoreThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, downStore{})
		f.call(5, "", "k")
		f.want("the store", f.json("").Store, "{true false ratelimit: store unavailable: no <route> 1 0}")
		w := f.send(http.MethodPost, "/", "action=reset&key=k")
		f.want("a reset", []any{w.Code, strings.Contains(w.Body.String(), "no &lt;route&gt;")}, "[503 true]")
	})
}

func resolveForm(peer, header string) string {
	return url.Values{"action": {"resolve"}, "peer": {peer}, "header": {header}}.Encode()
}

func TestResolutionHopByHop(t *testing.T) {
	f := newFixture(t, ratelimit.NewMemoryStore())
	f.want("the viewer", f.json("").ClientIP.Hops, "[{192.0.2.1:1234 client}]")
	for _, c := range [][3]string{
		{"10.0.0.1", "x-forwarded-for: 192.0.2.66, fd12::7\r\n\r\n10.0.0.2\r\nAccept: */*", "[{10.0.0.1 trusted proxy} {10.0.0.2 trusted proxy} {fd12::7 client}] fd12::/64 false false"},
		{"10.0.0.1", "fd12::7, junk", "[{10.0.0.1 trusted proxy} {junk not an IP address}] 10.0.0.1 true false"},
		{"192.168.0.1:80", "203.0.113.7", "[{192.168.0.1:80 client}] 192.168.0.1 false true"},
		{"Unix", "", "[{a unix socket not an IP address}] unknown false false"},
	} {
		res := f.json(resolveForm(c[0], c[1])).ClientIP
		f.want(c[1], fmt.Sprint(res.Hops, " ", res.Key, " ", res.FellBack, res.Ignored), c[2])
	}
	long := f.json(resolveForm("10.0.0.1", "203.0.113.7"+strings.Repeat(",10.0.0.2", 1000))).ClientIP
	f.want("a long list", []any{len(long.Hops), long.Omitted, long.Client}, "[51 951 203.0.113.7]")
	f.want("a bad peer", f.json(resolveForm("proxy", "")).Error, `the peer "proxy" is not an IP address or "unix"`)
}

func FuzzFormsStayText(f *testing.F) {
	f.Add(`"></textarea>`, "10.0.0.1", "Name: value\n::1")
	f.Fuzz(func(t *testing.T, key, peer, header string) {
		const markup = "<script>"
		page := newFixture(t, ratelimit.NewMemoryStore())
		page.call(3, "", "user:"+key+markup)
		for _, form := range []string{resolveForm(peer, header+markup), "action=lookup&key=" + url.QueryEscape("user:"+key+markup)} {
			w := page.send(http.MethodPost, "/", form)
			page.want("markup or a failure", strings.Contains(w.Body.String(), markup) || w.Code == http.StatusInternalServerError, "false")
		}
	})
}
