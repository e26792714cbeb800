package sqlitestore

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ratelimit/ratelimit/driver"
)

var errOutOfPatience = errors.New("gave up waiting")

// Each driver has an error type of its own, but all pass on SQLite's messages.

// isLocked reports whether err is SQLITE_BUSY, or its like in a shared cache.
func isLocked(err error) bool {
	return says(err, "database is locked") ||
		says(err, "database table is locked") ||
		says(err, "database schema is locked")
}

// isFull reports whether err is SQLITE_FULL.
func isFull(err error) bool { return says(err, "database or disk is full") }

// isRolledBackAlready reports whether a ROLLBACK failed only because an earlier error had
// made SQLite roll back by itself.
func isRolledBackAlready(err error) bool { return says(err, "no transaction is active") }

func says(err error, message string) bool {
	return err != nil && strings.Contains(err.Error(), message)
}

// isOverload reports whether err means that the file works, but is too busy or too full.
func isOverload(err error) bool {
	return errors.Is(err, errOutOfPatience) || isLocked(err) || isFull(err)
}

// beforeCommit classifies the error of a transaction that never tried to commit, and so
// changed nothing.
func beforeCommit(err error) error {
	if isOverload(err) {
		return fmt.Errorf("%w: %w", driver.ErrOverloaded, err)
	}
	return notAppliedError{err}
}

// atCommit classifies the error of a COMMIT. One that finds no lock or no room has written
// no commit record. After any other, such as a failed fsync, the record may be on disk.
func atCommit(err error) error {
	if isOverload(err) {
		return fmt.Errorf("%w: %w", driver.ErrOverloaded, err)
	}
	return fmt.Errorf("committing: %w", err)
}

// A notAppliedError is a driver.ErrNotApplied with the text of its cause alone. "The call
// didn't reach the store" would mislead someone whose file is read-only.
type notAppliedError struct{ cause error }

func (e notAppliedError) Error() string { return e.cause.Error() }

func (e notAppliedError) Unwrap() []error { return []error{driver.ErrNotApplied, e.cause} }
