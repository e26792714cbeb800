package pgstore_test

import (
	"encoding/hex"
	"slices"
	"testing"

	"github.com/ratelimit/ratelimit/internal/storefixture"
	"github.com/ratelimit/ratelimit/pgstore"
)

func (srv sharedServer) testFormats(t *testing.T) {
	ctx := t.Context()
	must(srv.pool.Exec(ctx, `CREATE TABLE v1 (
		id bytea PRIMARY KEY,
		namespace text NOT NULL,
		policy text NOT NULL,
		state bytea NOT NULL,
		expires_at timestamptz NOT NULL)`))
	for _, c := range slices.Concat(storefixture.Version1, storefixture.Version2) {
		id := must(hex.DecodeString(c.PostgresID))
		state := must(hex.DecodeString(c.State))
		must(srv.pool.Exec(ctx, `INSERT INTO v1 VALUES ($1, 'fixture', $2, $3, '2059-02-01')`, id, c.Policy, state))
	}
	clock := pgstore.WithClock(storefixture.Clock)
	store := must(pgstore.New(ctx, srv.pool, "fixture", patient, pgstore.WithTable("v1"), clock))
	storefixture.CheckVersion1(t, store)
	storefixture.CheckVersion2(t, store)
}

func (srv sharedServer) testWrites(t *testing.T) {
	ctx := t.Context()
	clock := pgstore.WithClock(storefixture.Clock)
	store := must(pgstore.New(ctx, srv.pool, "app", patient, pgstore.WithTable("written"), clock))
	storefixture.CheckWrites(t, store, func() (state []byte) {
		if err := srv.pool.QueryRow(ctx, `SELECT state FROM written`).Scan(&state); err != nil {
			t.Fatal(err)
		}
		return state
	})
}

func (srv sharedServer) testUnreadableState(t *testing.T) {
	ctx := t.Context()
	store := must(pgstore.New(ctx, srv.pool, "app", patient, pgstore.WithTable("spoiled")))
	for _, value := range storefixture.Unreadable() {
		must(srv.pool.Exec(ctx, `TRUNCATE spoiled`))
		must(srv.pool.Exec(ctx, `INSERT INTO spoiled VALUES ($1, 'app', 'default', $2, 'infinity')`, rowID("k"), value))
		storefixture.CheckUnreadable(t, store)
	}
}
