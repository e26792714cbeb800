package redisstore

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/driver"
)

var (
	errFull = fmt.Errorf("%w: the server is out of memory (OOM); raise its maxmemory", driver.ErrOverloaded)

	errPoolBusy = fmt.Errorf("%w: every connection of the client's pool is in use", driver.ErrOverloaded)

	errNoConnection = fmt.Errorf("%w: no connection became ready", driver.ErrNotApplied)
)

// These are the beginnings of the errors with which a server turns a command away unrun.
// No other reply is trusted to mean that: a proxy also answers with an error when it loses
// its own connection to the server.
var (
	refusalsWhileUp = []string{"OOM ", "BUSY ", "TRYAGAIN", "max number of clients"}

	refusalsWhileDown = []string{
		"LOADING", "READONLY", "MASTERDOWN", "MISCONF", "NOREPLICAS",
		"CLUSTERDOWN", "CROSSSLOT", "MOVED ", "ASK ",
		"NOAUTH", "WRONGPASS", "NOPERM", "DENIED",
		"NOSCRIPT", "unknown command", "Error compiling script",
	}
)

// classify makes a command's error say what became of the command. If written is false, it
// never went onto a connection.
func classify(err error, written bool) error {
	if isPoolError(err) || hasAnyPrefix(err, refusalsWhileUp) {
		return fmt.Errorf("%w: %w", driver.ErrOverloaded, err)
	}

	// A command that was written can meet a dial or a pool error only after a redirection.
	scriptSaysUnchanged := strings.Contains(err.Error(), errorUnchanged)
	if !written || isDialError(err) || scriptSaysUnchanged || hasAnyPrefix(err, refusalsWhileDown) {
		return fmt.Errorf("%w: %w", driver.ErrNotApplied, err)
	}
	return err
}

func hasAnyPrefix(err error, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

func isPoolError(err error) bool {
	return errors.Is(err, redis.ErrPoolTimeout) || errors.Is(err, redis.ErrPoolExhausted)
}

func isDialError(err error) bool {
	opError, found := errors.AsType[*net.OpError](err)
	return found && opError.Op == "dial"
}

// serverIsUp reports whether err comes from a server that works, but couldn't decide one call.
func serverIsUp(err error) bool {
	return errors.Is(err, driver.ErrOverloaded) || errors.Is(err, driver.ErrUnreadable)
}

func asLate(err error) (*driver.LateError, bool) {
	return errors.AsType[*driver.LateError](err)
}

func isLate(err error) bool {
	_, late := asLate(err)
	return late
}

// changedNothing reports whether err promises that its call was not applied, and never will be.
func changedNothing(err error) bool {
	return !isLate(err) && (serverIsUp(err) || errors.Is(err, driver.ErrNotApplied))
}

// withoutPromise returns an error with the text of err, which may have been applied.
func withoutPromise(err error) error {
	return errors.New(err.Error())
}

// callerGaveUp reports whether err is only the end of the caller's own context.
func callerGaveUp(ctx context.Context, err error) bool {
	return ctx.Err() != nil && errors.Is(err, ctx.Err())
}
