package pgstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ratelimit/ratelimit/driver"
)

// These are PostgreSQL's error codes, and classes of them.
const (
	uniqueViolation  = "23505" // a missing row can't be locked, and another process inserted it first
	deadlockDetected = "40P01"
	lockNotAvailable = "55P03" // lock_timeout has passed
	queryCanceled    = "57014" // statement_timeout has passed

	connectionException   = "08"
	insufficientResources = "53" // such as a full disk, or too many connections
	internalError         = "XX"
)

var (
	// errRowBusy fails a call that may yet get its rows, and errRowStuck one for which
	// waiting has proved to be of no use.
	errRowBusy  = fmt.Errorf("%w: other transactions keep its row or table locked", driver.ErrOverloaded)
	errRowStuck = fmt.Errorf("%w: an open transaction holds its row", driver.ErrOverloaded)

	errPoolBusy    = fmt.Errorf("%w: every connection of the pool is in use", driver.ErrOverloaded)
	errReadTooLate = fmt.Errorf("%w: it answered too late for the transaction to go on", driver.ErrOverloaded)

	// errConnLost marks a connection that died, as in a restart, before anything was written.
	errConnLost = errors.New("the connection was closed")

	// errCommitUnknown marks the only failure after which a call may have been applied.
	errCommitUnknown = errors.New("the outcome of a commit is unknown")
)

// classify makes a transaction's error say what became of its calls, as package driver asks.
func classify(err error) error {
	switch {
	case errors.Is(err, errCommitUnknown), errors.Is(err, driver.ErrOverloaded):
		return err
	case isContention(err):
		return errRowBusy
	case hasCode(err, insufficientResources):
		return fmt.Errorf("%w: %w", driver.ErrOverloaded, err)
	default:
		return fmt.Errorf("%w: %w", driver.ErrNotApplied, err)
	}
}

// meansOutage reports whether the limiter takes a call's error for a server that is down.
func meansOutage(err error) bool {
	if errors.Is(err, driver.ErrOverloaded) {
		return false
	}
	_, timedOut := errors.AsType[*driver.LateError](err)
	return timedOut || errors.Is(err, driver.ErrNotApplied) || errors.Is(err, errCommitUnknown)
}

// isContention reports whether another transaction got in the way. The server is then well
// and has written nothing, so the transaction can start again.
func isContention(err error) bool {
	return waitedInVain(err) || hasCode(err, uniqueViolation)
}

func waitedInVain(err error) bool {
	return hasCode(err, queryCanceled, lockNotAvailable, deadlockDetected)
}

// provesRollback reports whether an error, in reply to some writes and a COMMIT, shows that
// nothing was committed.
func provesRollback(err error, writesSucceeded bool) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return false
	}
	// A pooler uses these classes when it has lost the server, which may have committed.
	if hasCode(err, connectionException, internalError) {
		return false
	}
	// A session can be ended after its commit is on disk, as while it waits for a standby.
	return !writesSucceeded || failure.SeverityUnlocalized == "ERROR"
}

// hasCode reports whether err is the server's, with one of the codes or classes.
func hasCode(err error, codes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(failure.Code, code) })
}
