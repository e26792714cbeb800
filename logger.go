package ratelimit

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
)

// WithLogger sends the limiter's warnings and errors to logger, along with those of its store and of
// every [Middleware] that asks it. [MaxInFlight] and [ResolveClientIP] have no limiter until you give
// them [WithLimiter]. The default is whatever [slog.Default] returns at the time.
func WithLogger(logger *slog.Logger) LimiterOption {
	return func(l *PolicyLimiter) error {
		if logger == nil {
			return errors.New("ratelimit: WithLogger: the logger is nil; for silence, pass slog.New(slog.DiscardHandler)")
		}
		if l.givenLogger != nil {
			return errors.New("ratelimit: WithLogger is given twice; keep one")
		}
		l.givenLogger = logger
		return nil
	}
}

func (l *PolicyLimiter) logger() *slog.Logger { return cmp.Or(l.givenLogger, slog.Default()) }

// givenLogger returns nil unless the middleware is known to follow a limiter with WithLogger.
func (c *config) givenLogger() *slog.Logger {
	if l := c.follows.Load(); l != nil {
		return l.givenLogger
	}
	return nil
}

func (c *config) logger() *slog.Logger { return cmp.Or(c.givenLogger(), slog.Default()) }

type loggerKey struct{}

// anyKeyFuncLogs is set once a key function has been made that may call loggerFor.
var anyKeyFuncLogs atomic.Bool

// lendingLogger returns a handler that puts the logger in each request's context, where a key
// function can find it. That costs a copy of the request, so it is spared wherever it can be.
func (c *config) lendingLogger(next http.Handler) http.Handler {
	hasNoKeyFunc := c.key == nil && c.checks == nil
	hasNoLogger := c.follows.Load() != nil && c.givenLogger() == nil
	if hasNoKeyFunc || hasNoLogger {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		logger := c.givenLogger()
		if logger == nil || !anyKeyFuncLogs.Load() {
			next.ServeHTTP(w, r)
			return
		}
		lent := r.WithContext(context.WithValue(r.Context(), loggerKey{}, logger))
		defer copyBack(r, lent)
		next.ServeHTTP(w, lent)
	})
}

// loggerFor returns the logger of the middleware that has called a key function.
func loggerFor(r *http.Request) *slog.Logger {
	lent, _ := r.Context().Value(loggerKey{}).(*slog.Logger)
	return cmp.Or(lent, slog.Default())
}
