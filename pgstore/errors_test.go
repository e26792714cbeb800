package pgstore_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testserver"
)

// raiseSQL has the server raise an error of our choice, at a write or at its commit.
const raiseSQL = `
	CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN RAISE EXCEPTION USING ERRCODE = '%s'; END $$;
	DROP TRIGGER IF EXISTS fail ON failing;
	CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON failing INITIALLY %s FOR EACH ROW EXECUTE FUNCTION fail()`

func (srv sharedServer) testServerErrors(t *testing.T) {
	for _, mode := range []string{"cache_statement", "exec", "simple_protocol"} {
		store := newStore(t, newPool(t, srv.addr, "&default_query_exec_mode="+mode), "failing")
		for condition, want := range map[string]verdict{
			"disk_full":                 overloaded,
			"out_of_memory":             overloaded,
			"read_only_sql_transaction": notApplied,
			"insufficient_privilege":    notApplied,
			"protocol_violation":        unknown, // PgBouncer's code for a server that it has lost
		} {
			for _, when := range []string{"IMMEDIATE", "DEFERRED"} {
				must(srv.pool.Exec(t.Context(), fmt.Sprintf(raiseSQL, condition, when)))
				expect(t, fmt.Sprint(mode, " ", condition, " ", when), inTheEnd(take(store, "k")), want)
			}
		}
	}
	equal(t, "rows", count(t, srv.pool, "failing"), 0)
}

func (srv sharedServer) testBrokenConnection(t *testing.T) {
	relay := testserver.NewRelay(t, srv.addr)
	pool := newPool(t, relay.Addr, "")
	store := newStore(t, pool, "broken")
	dropReplies := func(containing string) {
		warmUp(t, store)
		relay.DropReply.Store(new(func(reply []byte) bool { return bytes.Contains(reply, []byte(containing)) }))
	}

	dropReplies("BEGIN")
	expect(t, "lost before the commit", inTheEnd(take(store, "k")), notApplied)
	relay.DropReply.Store(nil)
	equal(t, "used", srv.used(t, "broken", "k"), 0)

	dropReplies("COMMIT")
	expect(t, "lost after the commit", inTheEnd(take(store, "k")), unknown)
	relay.DropReply.Store(nil)
	equal(t, "used", srv.used(t, "broken", "k"), 1)

	// The server ends a session that holds rows for this long, so a commit would go nowhere.
	warmUp(t, store)
	relay.Frozen.Lock()
	time.AfterFunc(11*timeout, relay.Frozen.Unlock)
	expect(t, "after a long silence", inTheEnd(take(store, "k")), overloaded)
	equal(t, "used", srv.used(t, "broken", "k"), 1)

	pool.Close()
	expect(t, "with a closed pool", take(store, "k"), notApplied)
}
