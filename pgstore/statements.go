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

const (
	beginSQL  = "BEGIN ISOLATION LEVEL READ COMMITTED" // stricter levels fail where this one waits
	commitSQL = "COMMIT"
)

// settingsSQL sets up one transaction. Its two numbers are in milliseconds.
//
//   - statement_timeout ends a wait for locks before it holds other calls up for long.
//     lock_timeout is turned off so that the wait ends in no other way.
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

// tryLockSQL is lockSQL for rows that may be held: it passes over those. It also lists the
// rows that exist, each with the transaction that last locked it and its committed state. Its
// number, in milliseconds, keeps the inserts that follow from waiting either.
const tryLockSQL = `SELECT locked.ids, locked.states, clock_timestamp(), existing.ids, existing.holders, existing.states,
		set_config('lock_timeout', '%d', true)
	FROM (SELECT array_agg(id), array_agg(state) FROM (
			SELECT id, state FROM ratelimit_state WHERE id = ANY ($1::bytea[]) FOR UPDATE SKIP LOCKED) AS free
		) AS locked (ids, states),
		(SELECT array_agg(id), array_agg(xmax::text), array_agg(state) FROM ratelimit_state WHERE id = ANY ($1::bytea[])
		) AS existing (ids, holders, states)`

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
	tryLock  string
	insert   string
	update   string
	sweep    string

	// preparedMark is the key under which a connection notes that it has prepared these.
	preparedMark string
}

func newStatements(table pgx.Identifier, limits timing) statements {
	onTable := func(sql string) string {
		return strings.ReplaceAll(sql, defaultTable, table.Sanitize())
	}

	millis := func(limit time.Duration) int64 {
		return max(1, limit.Milliseconds()) // 0 would mean no limit
	}

	return statements{
		create:   onTable(createSQL),
		settings: fmt.Sprintf(settingsSQL, millis(limits.lockWait), millis(limits.idle)),
		lock:     onTable(lockSQL),
		tryLock:  onTable(fmt.Sprintf(tryLockSQL, millis(limits.briefWait))),
		insert:   onTable(insertSQL),
		update:   onTable(updateSQL),
		sweep:    onTable(fmt.Sprintf(sweepSQL, rowsPerSweepStep)),

		preparedMark: fmt.Sprint("ratelimit/pgstore ", table.Sanitize(), " ", limits.lockWait),
	}
}

// ofTransactions returns the statements that a batch may send together.
func (s *statements) ofTransactions() []string {
	return []string{beginSQL, s.settings, s.lock, s.tryLock, s.insert, s.update, commitSQL}
}
