package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// proxiedPath is where nginx shows the page, which the service has at another path.
const proxiedPath = "/ops/limits/"

// servePageBehindNginx returns the address of an nginx that asks for a password, and tells the
// page who gave it.
func servePageBehindNginx(t *testing.T, l *watchedLimiter, opts ...admin.Option) string {
	mux := http.NewServeMux()
	mux.Handle("/debug/ratelimit/", ratelimit.ResolveClientIP(trustProxies)(admin.New(l.PolicyLimiter, opts...)))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	users := testserver.WriteFile(t, t.TempDir(), "users", "ada:{PLAIN}right\nintern:{PLAIN}right\n")
	return startNginxWith(t, server.Listener.Addr().String(), fmt.Sprintf(`
		location %s {
			auth_basic limits;
			auth_basic_user_file %s;
			proxy_pass http://app/debug/ratelimit/;
			proxy_set_header Host $http_host;
			proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
			proxy_set_header X-Remote-User $remote_user;
		}`, proxiedPath, users))
}

var onlyAda = admin.WithAuth(func(r *http.Request) bool { return r.Header.Get("X-Remote-User") == "ada" })

func signedInAs(credentials string, moreHeaders ...string) []string {
	return append(moreHeaders, "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(credentials)))
}

func TestWhoGetsThroughNginxToThePage(t *testing.T) {
	l := newLimiter(t, slowPolicies, ratelimit.NewMemoryStore())
	byDefault := newClient(t, "127.0.0.2", servePageBehindNginx(t, l))
	withAuth := newClient(t, "127.0.0.2", servePageBehindNginx(t, l, onlyAda))
	login := ratelimit.Check{Policy: "login", Key: "user:1"}
	admits(t, l, 4, login)
	const reset = "POST " + proxiedPath + "?format=json action=reset&key=user:1"

	refusals := []struct {
		name    string
		via     client
		headers []string
		status  int
		says    string
	}{
		{"no WithAuth", byDefault, signedInAs("ada:right"), http.StatusForbidden, "admin.WithAuth"},
		{"no password", withAuth, nil, http.StatusUnauthorized, "nginx"},
		{"a wrong password", withAuth, signedInAs("ada:wrong"), http.StatusUnauthorized, "nginx"},
		{"another user", withAuth, signedInAs("intern:right", "X-Remote-User", "ada"), http.StatusForbidden, "admin.WithAuth"},
		{"another site", withAuth, signedInAs("ada:right", "Origin", "http://other.example"), http.StatusForbidden, "cross-origin"},
	}
	for _, refusal := range refusals {
		r := refusal.via.do(reset, refusal.headers...)
		equal(t, refusal.name, r.status, refusal.status)
		mentions(t, r.body, refusal.says)
		equal(t, refusal.name+": logins admitted", admits(t, l, 1, login), 0)
	}
	equal(t, "reading with no WithAuth", byDefault.do("GET "+proxiedPath, signedInAs("ada:right")...).status, http.StatusForbidden)

	r := withAuth.do(reset, signedInAs("ada:right", "Origin", withAuth.base)...)
	equal(t, "the operator", r.status, http.StatusOK)
	mentions(t, r.body, `"client":"127.0.0.2"`)
	equal(t, "logins admitted", admits(t, l, 1, login), 1)
}

func TestABrowserStaysUnderTheProxysPath(t *testing.T) {
	l := newLimiter(t, slowPolicies, ratelimit.NewMemoryStore())
	addr := servePageBehindNginx(t, l, onlyAda)
	secret := ratelimit.Check{Policy: "login", Key: "header:a-secret"}
	admits(t, l, 4, secret)

	b := newBrowser(t)
	b.open("http://ada:right@"+addr+proxiedPath, phoneWidth)
	b.typeInto("#key-form [name=key]", secret.Key)
	for _, button := range []string{"#key-form button", "#all-limits [value=reset]", "#change [value=confirm]"} {
		b.submit(button)
		equal(t, "the path after "+button, b.evaluate("location.host + location.pathname"), addr+proxiedPath)
		equal(t, "the key is in the URL", strings.Contains(b.evaluate("location.href"), "secret"), false)
	}
	mentions(t, b.text("#change"), "were reset")
	equal(t, "logins admitted", admits(t, l, 1, secret), 1)
}
