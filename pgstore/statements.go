package pgstore

import (
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// defaultTable is the table's name in schema.sql and in the statements below.
// newStatements replaces it with the store's own.
const defaultTable = "ratelimit_state"

//go:embed schema.sql
var createSQL string

// settingsSQL sets up one transaction. Its two numbers are in milliseconds.
//
//   - statement_timeout ends a wait for locks in time for it to be told from a silent
//     server. lock_timeout is turned off so that the wait ends in no other way.
//   - idle_in_transaction_session_timeout frees the rows of a process that freezes.
//   - The rest keep a plan that was made while the table was small from scanning it
//     once it is large.
const settingsSQL = `SELECT
	set_config('statement_timeout', '%d', true),
	set_config('lock_timeout', '0', true),
	set_config('idle_in_transaction_session_timeout', '%d', true),
	set_config('enable_seqscan', 'off', true),
	set_config('enable_hashjoin', 'off', true),
	set_config('enable_mergejoin', 'off', true),
	set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`

// lockSQL locks and reads the rows that exist, and reads the clock. The aggregates end
// after the last lock is taken, so the time can't be from before a wait.
const lockSQL = `SELECT array_agg(id), array_agg(state), clock_timestamp()
	FROM (SELECT id, state FROM ratelimit_state WHERE id = ANY ($1::bytea[]) ORDER BY id FOR UPDATE) AS locked`

const insertSQL = `INSERT INTO ratelimit_state (id, state, expires_at, policy, namespace)
	SELECT *, $5::text FROM unnest($1::bytea[], $2::bytea[], $3::timestamptz[], $4::text[]) AS new (id) ORDER BY id`

const updateSQL = `UPDATE ratelimit_state AS stored SET state = changed.state, expires_at = changed.expires_at
	FROM unnest($1::bytea[], $2::bytea[], $3::timestamptz[]) AS changed (id, state, expires_at)
	WHERE stored.id = changed.id`

// sweepSQL deletes up to the given number of expired rows, and waits for none.
const sweepSQL = `DELETE FROM ratelimit_state WHERE id = ANY (array(
	SELECT id FROM ratelimit_state WHERE expires_at < now() LIMIT %d FOR UPDATE SKIP LOCKED))`

// statements is the SQL for one store's table and timeout.
type statements struct {
	create   string
	settings string
	lock     string
	insert   string
	update   string
	sweep    string
}

func newStatements(table pgx.Identifier, timeout time.Duration) statements {
	onTable := func(sql string) string {
		return strings.ReplaceAll(sql, defaultTable, table.Sanitize())
	}

	// Each is half of the time for which others will wait: the batcher for a reply, and
	// other processes for the rows. A statement_timeout of 0 would mean none.
	statementMillis := max(1, timeout.Milliseconds()/2)
	idleMillis := (maxContendedTimeouts * timeout / 2).Milliseconds()

	return statements{
		create:   onTable(createSQL),
		settings: fmt.Sprintf(settingsSQL, statementMillis, idleMillis),
		lock:     onTable(lockSQL),
		insert:   onTable(insertSQL),
		update:   onTable(updateSQL),
		sweep:    onTable(fmt.Sprintf(sweepSQL, rowsPerSweepStep)),
	}
}
