package pgstore_test

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/internal/testserver"
	"github.com/ratelimit/ratelimit/pgstore"
)

// patient keeps a slow test machine from being taken for an outage.
var patient = pgstore.WithTimeout(10 * time.Second)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func newPool(t *testing.T, addr, parameters string) *pgxpool.Pool {
	pool := must(pgxpool.New(t.Context(), testserver.PostgresURL(addr)+parameters))
	t.Cleanup(pool.Close)
	return pool
}

func newLimiter(t *testing.T, pool *pgxpool.Pool, policies string, opts ...pgstore.Option) *ratelimit.PolicyLimiter {
	store := must(pgstore.New(t.Context(), pool, "app", append(opts, patient)...))
	return must(ratelimit.NewLimiter(must(ratelimit.ParsePolicies(policies)), ratelimit.WithStore(store)))
}

func count(t *testing.T, pool *pgxpool.Pool, from string) (n int) {
	equal(t, "error", pool.QueryRow(t.Context(), "SELECT count(*) FROM "+from).Scan(&n), nil)
	return n
}

// rowID returns the id of a key under the namespace "app" and the policy "default".
func rowID(key string) []byte {
	return must(hex.DecodeString(storefixture.Digest("app\x00default\x00" + key)))
}
