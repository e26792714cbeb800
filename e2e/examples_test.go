package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

// runExample starts a program of ../examples on a free port, under the race detector.
func runExample(t *testing.T, name string, args ...string) (client, *testserver.Process) {
	t.Helper()
	program := buildWithRaceDetector(t, "../examples/"+name)
	addr := testserver.FreeAddr(t)
	command := append([]string{program, "-addr", addr}, args...)
	process := testserver.Start(t, testserver.Dir(t), addr, command...)
	t.Cleanup(func() {
		output := process.Output()
		if strings.Contains(output, "DATA RACE") {
			t.Error(output)
		}
	})
	return newClient(t, "127.0.0.1", addr), process
}

// buildWithRaceDetector returns the path of the program.
func buildWithRaceDetector(t *testing.T, dir string) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "program")
	cmd := exec.Command("go", "build", "-race", "-o", program, ".")
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return program
}

func TestBasicExample(t *testing.T) {
	c, process := runExample(t, "basic")
	equal(t, "statuses", c.tally(14, "GET /"), "10x200 4x429")
	mentions(t, process.Output(), "curl -i "+c.base)
}

func TestProxyExample(t *testing.T) {
	c, _ := runExample(t, "proxy", "-trusted", "127.0.0.1, 10.0.0.2")
	equal(t, "body", c.do("GET /", xff, "192.0.2.66, 203.0.113.7, 10.0.0.2").body, "you are 203.0.113.7")
}

func TestAPIKeysExample(t *testing.T) {
	c, _ := runExample(t, "apikeys")
	equal(t, "one key", c.tally(6, "GET /", "X-API-Key", "secret-1"), "5x200 1x429")
	equal(t, "another", c.tally(1, "GET /", "X-API-Key", "secret-2"), "1x200")
	equal(t, "guesses", c.tally(15, "GET /", "X-API-Key", "a-guess"), "13x401 2x429")
}

func TestRoutesExample(t *testing.T) {
	c, _ := runExample(t, "routes")
	equal(t, "reports", c.tally(4, "GET /report"), "2x200 2x429")
	equal(t, "the cheap route", c.tally(10, "GET /"), "10x200")
}

func TestCustomKeyExample(t *testing.T) {
	c, _ := runExample(t, "customkey")
	equal(t, "one address", c.tally(2, "GET /", xff, "203.0.113.1"), "2x200")
	equal(t, "its neighbour", c.tally(2, "GET /", xff, "203.0.113.2"), "1x200 1x429")
	equal(t, "another network", c.tally(1, "GET /", xff, "198.51.100.1"), "1x200")
}

func TestCustomLimiterExample(t *testing.T) {
	c, _ := runExample(t, "customlimiter")
	equal(t, "blocked", c.do("GET /", xff, "203.0.113.66").header.Get("Retry-After"), "3600")
	equal(t, "others", c.tally(11, "GET /", xff, "203.0.113.7"), "10x200 1x429")
}

func TestPlansExample(t *testing.T) {
	c, _ := runExample(t, "plans")
	equal(t, "free", c.tally(4, "GET /", "X-Customer", "small"), "3x200 1x429")
	equal(t, "pro", c.tally(20, "GET /", "X-Customer", "medium"), "20x200")
	mentions(t, c.do("GET /", "X-Customer", "large").header.Get("RateLimit-Policy"), `"rate.enterprise";q=500`)
}

func TestLoginExample(t *testing.T) {
	c, _ := runExample(t, "login")
	equal(t, "right", c.tally(30, "POST /login user=admin&password=right"), "30x200")
	equal(t, "wrong", c.tally(6, "POST /login user=admin&password=guess"), "5x401 1x429")
	equal(t, "locked", c.tally(1, "POST /login user=ADMIN&password=right"), "1x429")
}

func TestAuthProxyExample(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("X-RateLimit-Limit", "999")
		_, _ = fmt.Fprint(w, r.Header.Values(xff), r.Header.Values("X-Real-IP"))
	}))
	defer upstream.Close()

	args := []string{"-upstream", upstream.URL, "-trusted", "127.0.0.1", "-redis", testserver.Redis(t).Addr}
	first, process := runExample(t, "authproxy", args...)
	second, _ := runExample(t, "authproxy", args...)
	client := []string{xff, "192.0.2.66, 203.0.113.7", "X-Real-IP", "192.0.2.66"}

	r := first.do("POST /signup a=b", append(client, "Expect", "100-continue")...)
	equal(t, "the upstream saw", r.body, "[203.0.113.7] [203.0.113.7]")
	equal(t, "our header", fmt.Sprint(r.header.Values("X-RateLimit-Limit")), "[3]")
	equal(t, "on another replica", second.tally(3, "POST /signup", client...), "2x200 1x429")

	spellingsOfSignup := []string{
		"/signup",
		"//SignUp/",
		"/x/../%73ignup",
		"/signup;v=1",
		"/signup/..%2Fx",
		"/token/../signup",
		"/../auth/signup",
		"/x/..;/signup",
		"/x%5c..%5csignup",
	}
	const refusal = `{"endpoint":"signup","error":"over_request_rate_limit"}`
	for _, path := range spellingsOfSignup {
		equal(t, path, first.do("POST "+path, client...).body, refusal)
	}

	equal(t, "another endpoint", first.tally(3, "POST /recover", client...), "2x200 1x429")
	equal(t, "another client", first.tally(1, "POST /signup", xff, "203.0.113.8"), "1x200")
	equal(t, "an endpoint with no limit", first.tally(20, "GET /user", client...), "20x200")
	mentions(t, process.Output(), `"client":"203.0.113.7","method":"POST","path":"/signup","status":429`)

	alone, _ := runExample(t, "authproxy")
	equal(t, "in memory", alone.tally(11, "POST /token"), "10x200 1x429")
}

func TestSaaSExample(t *testing.T) {
	builtIn := readFile(t, "../examples/saas/policies.txt")
	dir := t.TempDir()
	policyFile := testserver.WriteFile(t, dir, "policies", builtIn)
	adminAddr := testserver.FreeAddr(t)
	redisAddr := testserver.Redis(t).Addr
	c, process := runExample(t, "saas",
		"-admin-addr", adminAddr, "-policies", policyFile, "-customers", filepath.Join(dir, "customers.db"), "-redis", redisAddr)
	free := []string{"Authorization", "Bearer free-token"}
	pro := []string{"Authorization", "Bearer pro-token"}
	proColleague := []string{"Authorization", "Bearer pro-token2"}

	equal(t, "a late cost", c.tally(2, "POST /complete tokens=1500", free...), "1x200 1x429")
	mentions(t, c.tally(20, "GET /", free...), "x429")
	equal(t, "a larger plan", c.tally(20, "GET /", pro...), "20x200")
	equal(t, "right logins", c.tally(7, "POST /login user=admin&password=right"), "7x200")
	equal(t, "wrong logins", c.tally(6, "POST /login user=admin"), "5x401 1x429")

	exports := make([]int, 3)
	atOnce(3, func(i int) { exports[i] = c.do("GET /export", pro...).status })
	slices.Sort(exports)
	equal(t, "exports", fmt.Sprint(exports), "[200 200 429]")

	stranger := newClient(t, "127.0.0.2", process.Addr)
	mentions(t, stranger.tally(500, "GET /"), "x429")
	equal(t, "health checks", stranger.tally(50, "GET /healthz"), "50x200")
	equal(t, "the exemption doesn't reach authentication", stranger.do("POST /healthz", pro...).body, "ok")

	// An edit that doesn't parse changes nothing, and one that drops a policy keeps its limit.
	// The third leaves the tenant one request.
	reloads := []struct {
		replace, with   string
		logged          string
		colleagueStatus int
	}{
		{replace: "tenant  ", with: "tenant typo", logged: "line 7", colleagueStatus: http.StatusOK},
		{replace: "tenant  ", with: "tennant ", logged: "reloaded", colleagueStatus: http.StatusOK},
		{replace: "100/s\n", with: "1/hour\n", logged: "reloaded", colleagueStatus: http.StatusTooManyRequests},
	}
	for _, reload := range reloads {
		testserver.WriteFile(t, dir, "policies", strings.Replace(builtIn, reload.replace, reload.with, 1))
		before := len(process.Output())
		process.Signal(syscall.SIGHUP)
		testserver.Eventually(t, 5*time.Second, reload.logged, func() bool {
			return strings.Contains(process.Output()[before:], reload.logged)
		})
		// What the tenant spent under the last limit may take a moment to come back.
		testserver.Eventually(t, time.Second, "a request passes", func() bool { return c.do("GET /", pro...).status == http.StatusOK })
		equal(t, "the tenant's other user", c.do("GET /", proColleague...).status, reload.colleagueStatus)
	}

	mentions(t, process.Output(), "keeps its last limit")

	private := newClient(t, "127.0.0.1", adminAddr)
	metrics := private.do("GET /metrics").body
	mentions(t, metrics, `ratelimit_requests_total{policy="login",result="refused"} 1`)
	equal(t, "the dry run is seen", strings.Contains(metrics, `policy="stricter",result="would_refuse"} 0`), false)
	mentions(t, private.do("GET /debug/ratelimit/").body, "127.0.0.2")
	reset := private.askPage("/debug/ratelimit/", "action=reset&key=user:admin")
	equal(t, "the login, after a reset", reset.Lookup.Usage.String(), "login: 5 of 5")
	equal(t, "freed", c.tally(1, "POST /login user=admin&password=right"), "1x200")
}

func TestSaaSExampleGivesSupportOneTrueAnswer(t *testing.T) {
	// With windows this long, nothing refills while the test runs.
	policies := strings.NewReplacer("50/s", "50/day", "100/s", "100/day", "3/minute", "3/day").
		Replace(readFile(t, "../examples/saas/policies.txt"))
	dir := t.TempDir()
	adminAddr := testserver.FreeAddr(t)
	c, _ := runExample(t, "saas", "-admin-addr", adminAddr, "-customers", filepath.Join(dir, "customers.db"),
		"-policies", testserver.WriteFile(t, dir, "policies", policies))
	private := newClient(t, "127.0.0.1", adminAddr)
	ask := func(form string) string { return private.askPage("/debug/ratelimit/", form).Lookup.Usage.String() }

	equal(t, "requests", c.tally(60, "GET /", "Authorization", "Bearer pro-token"), "60x200")
	equal(t, "the pro customer", ask("action=lookup&key=user:2"),
		"rate.pro: 40 of 100; daily.pro: 99940 of 100000; monthly: 1999940 of 2000000; stricter: 0 of 3, would be refused; "+
			"tokens.pro: 1000000 of 1000000; tenant of tenant:large: 40 of 100")
	equal(t, "a colleague who has spent nothing", ask("action=lookup&key=user:3&policy=monthly"), "monthly: 500000 of 500000")
	equal(t, "a suspended customer", ask("action=lookup&key=user:4&policy=monthly"), "monthly: 0 of 0, refused")
	equal(t, "an address", ask("action=lookup&key=203.0.113.7"), "ip: 100 of 100")

	equal(t, "a reset", ask("action=reset&key=user:2&policy=daily"), "daily.pro: 100000 of 100000")
	ask("action=reset&key=user:2")
	equal(t, "the tenant, after a reset of one user", ask("action=lookup&key=tenant:large"), "tenant: 40 of 100")
}

// runSaaSWithTable starts the SaaS example, and returns a function that changes the row of
// the customer whose token is "free-token".
func runSaaSWithTable(t *testing.T, args ...string) (_ client, _ *testserver.Process, set func(column string, value any)) {
	// Failing closed makes a slow store show as a 503, and not as a charge that is lost.
	policies := strings.Replace(readFile(t, "../examples/saas/policies.txt"), "1000/month", "1000/month fail-closed", 1)
	dir := t.TempDir()
	tablePath := filepath.Join(dir, "customers.db")
	args = append(args, "-admin-addr", testserver.FreeAddr(t), "-customers", tablePath,
		"-policies", testserver.WriteFile(t, dir, "policies", policies))
	c, process := runExample(t, "saas", args...)

	db, err := sql.Open("sqlite", tablePath+"?_busy_timeout=5000")
	noError(t, err)
	t.Cleanup(func() { noError(t, db.Close()) })
	return c, process, func(column string, value any) {
		_, err := db.Exec("UPDATE customers SET "+column+" = ? WHERE token = 'free-token'", value)
		noError(t, err)
	}
}

func TestSaaSExampleKeepsTheMonthThroughARestart(t *testing.T) {
	c, process, set := runSaaSWithTable(t, "-sqlite", filepath.Join(t.TempDir(), "limits.db"))
	set("monthly_limit", 5)
	free := []string{"Authorization", "Bearer free-token"}

	equal(t, "before", c.tally(3, "GET /", free...), "3x200")
	process.Kill()
	process.Start()
	equal(t, "after", c.tally(4, "GET /", free...), "2x200 2x429")
	equal(t, "the limit that refuses", c.do("GET /", free...).header.Get("X-RateLimit-Limit"), "5")
}

func TestSaaSExampleFollowsEachCustomersRow(t *testing.T) {
	c, _, set := runSaaSWithTable(t)
	free := []string{"Authorization", "Bearer free-token"}
	type quota struct {
		Limit, Used, Remaining int
		ResetsAt               time.Time `json:"resets_at"`
	}
	monthly := func(headers ...string) quota {
		var quotas map[string]quota
		noError(t, json.Unmarshal([]byte(c.do("GET /usage", headers...).body), &quotas))
		equal(t, "quotas", len(quotas), 3)
		return quotas["monthly"]
	}

	billingDay := time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, 10)
	set("billing_day", billingDay.Format(time.DateOnly))
	set("monthly_limit", 4)
	equal(t, "unused", monthly(free...), quota{Limit: 4, Remaining: 4})
	equal(t, "the row's limit", c.tally(5, "GET /", free...), "4x200 1x429")

	set("monthly_limit", 2)
	lowered := monthly(free...)
	equal(t, "it resets on the billing day", lowered.ResetsAt.Round(time.Minute), billingDay)
	equal(t, "lowered", lowered, quota{Limit: 2, Used: 4, ResetsAt: lowered.ResetsAt})

	set("monthly_limit", 5)
	equal(t, "raised", c.tally(2, "GET /", free...), "1x200 1x429")

	set("monthly_limit", -1)
	equal(t, "a bad row", c.do("GET /", free...).status, http.StatusInternalServerError)

	suspended := c.do("GET /", "Authorization", "Bearer suspended-token")
	equal(t, "suspended", suspended.status, http.StatusTooManyRequests)
	equal(t, "no wait would help", suspended.header.Get("Retry-After"), "")

	equal(t, "another customer", monthly("Authorization", "Bearer pro-token"), quota{Limit: 2_000_000, Remaining: 2_000_000})
	equal(t, "a stranger", c.do("GET /usage").status, http.StatusUnauthorized)
}
