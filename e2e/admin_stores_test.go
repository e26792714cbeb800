package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/admin"
	"github.com/ratelimit/ratelimit/internal/testserver"
)

// Nothing refills in these while a test runs.
const slowPolicies = `
	api   = 10/day
	login = 3/day lockout 1h`

// servePage returns a client of a new status page, which is at "/".
func servePage(t *testing.T, l *watchedLimiter) client {
	server := httptest.NewServer(admin.New(l.PolicyLimiter))
	t.Cleanup(server.Close)
	return newClient(t, "127.0.0.1", server.Listener.Addr().String())
}

// admits asks n times, and returns how many were admitted.
func admits(t *testing.T, l *watchedLimiter, n int, check ratelimit.Check) (admitted int) {
	t.Helper()
	for range n {
		d, err := l.Allow(t.Context(), check)
		noError(t, err)
		if d.Allowed {
			admitted++
		}
	}
	return admitted
}

func TestThePageOfOneReplicaActsOnAll(t *testing.T) {
	onEachStore(t, func(t *testing.T, to target) {
		here := newLimiter(t, slowPolicies, openStore(t, to, patientTimeout))
		there := newLimiter(t, slowPolicies, openStore(t, to, patientTimeout))
		page := servePage(t, here)

		// In a cluster, these keys' limits are spread over the nodes.
		for i := range 3 {
			key := fmt.Sprint("user:", i)
			api := ratelimit.Check{Policy: "api", Key: key}
			login := ratelimit.Check{Policy: "login", Key: key}
			ask := func(form string) pageReply { return page.askPage("/", form+"&key="+key) }

			equal(t, "unspent", ask("action=lookup").Lookup.Usage.String(), "api: 10 of 10; login: 3 of 3")
			equal(t, "requests", admits(t, there, 4, api), 4)
			equal(t, "logins", admits(t, there, 4, login), 3)
			equal(t, "spent", ask("action=lookup").Lookup.Usage.String(), "api: 6 of 10; login: 0 of 3, locked out")

			reset := ask("action=reset&policy=login")
			equal(t, "before the reset", reset.Change.Before.String(), "login: 0 of 3, locked out")
			equal(t, "after it", reset.Lookup.Usage.String(), "login: 3 of 3")
			equal(t, "the other limit", ask("action=lookup").Lookup.Usage.String(), "api: 6 of 10; login: 3 of 3")

			equal(t, "blocked", ask("action=block&policy=api&for=1h").Lookup.Usage.String(), "api: 0 of 10, blocked")
			d, err := there.Allow(t.Context(), api)
			noError(t, err)
			equal(t, "the other replica's wait", d.RetryAfter.Round(10*time.Minute), time.Hour)

			equal(t, "all reset", ask("action=reset").Lookup.Usage.String(), "api: 10 of 10; login: 3 of 3")
			// A replica remembers a refusal for a moment.
			testserver.Eventually(t, 10*time.Second, "the other replica admits", func() bool {
				return admits(t, there, 1, api) == 1 && admits(t, there, 1, login) == 1
			})
		}
	})
}

func TestAFingerprintIsResetByItsRow(t *testing.T) {
	onEachStore(t, func(t *testing.T, to target) {
		l := newLimiter(t, slowPolicies, openStore(t, to, patientTimeout))
		page := servePage(t, l)
		secret := ratelimit.Check{Policy: "api", Key: "header:a-secret"}
		equal(t, "admitted", admits(t, l, 11, secret), 10)

		listed := page.askPage("/", "").MostRefused
		if len(listed) != 1 {
			t.Fatalf("listed: got %v, want one key", listed)
		}
		equal(t, "the label", listed[0].Key, "fingerprint "+ratelimit.Event{Key: secret.Key}.Fingerprint())
		equal(t, "before", page.askPage("/", "action=reset&row="+listed[0].Row).Change.Before.String(), "api: 0 of 10, refused")
		equal(t, "admitted afterwards", admits(t, l, 11, secret), 10)
	})
}

// onEachStoppableStore runs the test with each kind of store, and the servers that it is made of.
func onEachStoppableStore(t *testing.T, test func(t *testing.T, to target, servers ...*testserver.Process)) {
	t.Run("redis", func(t *testing.T) {
		server := testserver.Redis(t)
		test(t, target{kind: kindRedis, addr: server.Addr}, server)
	})
	t.Run("postgres", func(t *testing.T) {
		server := startPostgres(t)
		test(t, target{kind: kindPostgres, addr: server.Addr}, server)
	})
	t.Run("cluster", func(t *testing.T) {
		nodes, addrs := testserver.Cluster(t, 3)
		test(t, target{kind: kindCluster, addr: addrs[0]}, nodes[2])
	})
}

func awaitHealthy(t *testing.T, page client) {
	t.Helper()
	testserver.Eventually(t, 30*time.Second, "the store is shown as answering", func() bool {
		store := page.askPage("/", "").Store
		return store.Shared && store.Healthy
	})
}

func TestThePageSeesAStoppedStoreWithNoTraffic(t *testing.T) {
	onEachStoppableStore(t, func(t *testing.T, to target, servers ...*testserver.Process) {
		page := servePage(t, newLimiter(t, slowPolicies, openStore(t, to, roomyTimeout)))
		awaitHealthy(t, page)

		for _, server := range servers {
			server.Kill()
		}
		stopped := page.askPage("/", "")
		equal(t, "the page's own status", stopped.status, http.StatusOK)
		equal(t, "healthy", stopped.Store.Healthy, false)
		equal(t, "there is a reason", stopped.Store.Error != "", true)
		mentions(t, page.do("GET /").body, "shared, and failing")

		for _, server := range servers {
			server.Start()
		}
		awaitHealthy(t, page)
	})
}

func TestThePageInAnOutage(t *testing.T) {
	server := startPostgres(t)
	l := newLimiter(t, slowPolicies, openStore(t, target{kind: kindPostgres, addr: server.Addr}, roomyTimeout))
	page := servePage(t, l)

	server.Kill()
	equal(t, "admitted locally", admits(t, l, 4, ratelimit.Check{Policy: "api", Key: "user:1"}), 4)
	lookup := page.askPage("/", "action=lookup&key=user:1")
	equal(t, "the look-up's status", lookup.status, http.StatusServiceUnavailable)
	equal(t, "the look-up", lookup.Lookup.Usage.String(), "api: not known; login: not known")
	equal(t, "keys to write back", lookup.Store.Backlog.Keys, 1)
	equal(t, "tokens to write back", lookup.Store.Backlog.Tokens, 4)

	reset := page.askPage("/", "action=reset&key=user:2")
	equal(t, "the reset failed", reset.Change.Failed, true)
	mentions(t, reset.Error, "in this process's memory only")

	server.Start()
	testserver.Eventually(t, 30*time.Second, "the backlog is written back", func() bool {
		reply := page.askPage("/", "action=lookup&key=user:1&policy=api")
		return reply.Store.Backlog.Tokens == 0 && reply.Lookup.Usage.String() == "api: 6 of 10"
	})
}
