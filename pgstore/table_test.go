package pgstore_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/pgstore"
)

func (srv sharedServer) testReplicasStartTogether(t *testing.T) {
	ctx := t.Context()
	must(srv.pool.Exec(ctx, `CREATE SCHEMA "Limits"`))
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			_, err := pgstore.New(ctx, srv.pool, "app", pgstore.WithTable(`Limits.a"; b`))
			equal(t, "error", err, nil)
		})
	}
	wg.Wait()
	equal(t, "indexes", count(t, srv.pool, `pg_indexes WHERE schemaname = 'Limits'`), 2)
}

func (srv sharedServer) testMigratedTable(t *testing.T) {
	ctx := t.Context()
	schema := string(must(os.ReadFile("schema.sql")))
	must(srv.pool.Exec(ctx, strings.ReplaceAll(schema, "ratelimit_state", "migrated")))
	must(srv.pool.Exec(ctx, `CREATE ROLE app LOGIN`))
	must(srv.pool.Exec(ctx, `GRANT SELECT, INSERT, UPDATE, DELETE ON migrated TO app`))
	must(srv.pool.Exec(ctx, `REVOKE CREATE ON SCHEMA public FROM public`))

	limited := newPool(t, srv.addr, "&user=app")
	l := newLimiter(t, limited, "default = 1/hour fail-closed", pgstore.WithTable("migrated"))
	equal(t, "allowed", must(l.Allow(ctx, ratelimit.Check{Key: "s3cret"})).Allowed, true)
	id := storefixture.Digest("app\x00default\x00s3cret")
	equal(t, "rows", count(t, srv.pool, `migrated WHERE namespace = 'app' AND policy = 'default' AND id = '\x`+id+`'`), 1)

	_, err := pgstore.New(ctx, limited, "app", pgstore.WithTable("missing"))
	equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "run schema.sql"), true)
}

func (srv sharedServer) testMistakes(t *testing.T) {
	ctx := t.Context()
	must(srv.pool.Exec(ctx, `CREATE TABLE other (
		id bytea, namespace text, policy text, state bytea, expires_at timestamptz)`))
	for want, opt := range map[string]pgstore.Option{
		"must match schema.sql": pgstore.WithTable("other"),
		"schema.name":           pgstore.WithTable(""),
		"at least":              pgstore.WithTimeout(100),
		"is nil":                nil,
	} {
		_, err := pgstore.New(ctx, srv.pool, "app", opt)
		equal(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), want), true)
	}
	_, noNamespace := pgstore.New(ctx, srv.pool, "")
	_, noPool := pgstore.New(ctx, nil, "app")
	equal(t, "both fail", noNamespace != nil && noPool != nil, true)
}
