package ratelimit

import (
	"context"
	"errors"
	"net/http"

	"github.com/ratelimit/ratelimit/internal/redact"
)

// An errorMeaning is what a limiter's error means for a request.
type errorMeaning struct {
	// status is the default answer. 0 means that the request is served.
	status int
	// quiet is set if nothing is wrong with the limiter. Such an error is
	// neither logged nor given to the error handler.
	quiet bool
}

// meaningOf is the one place that interprets a limiter's error. Nothing that a client
// can cause lets its request through.
func meaningOf(ctx context.Context, err error) errorMeaning {
	switch {
	case errors.Is(err, ErrCostExceedsLimit):
		return errorMeaning{status: http.StatusTooManyRequests, quiet: true}
	case errors.Is(err, ErrUnknownPolicy), errors.Is(err, ErrInvalidPolicy), errors.Is(err, ErrInvalidCost):
		return errorMeaning{status: http.StatusInternalServerError}
	case ctx.Err() != nil:
		return errorMeaning{status: http.StatusServiceUnavailable, quiet: true}
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.Canceled):
		return errorMeaning{status: http.StatusServiceUnavailable}
	default:
		// Only a Limiter of the user's own returns other errors.
		return errorMeaning{status: 0}
	}
}

// answerError answers a request for which the limiter returned d and err.
func (h *limitedHandler) answerError(w http.ResponseWriter, r *http.Request, checks []Check, d *Decision, err error) {
	meaning := meaningOf(r.Context(), err)
	switch {
	case meaning.status == http.StatusTooManyRequests:
		d.Allowed = false
		d.Oversized = true
		d.RetryAfter = 0
		h.refuse(w, r, d, 0)
	case meaning.quiet:
		writeProblem(w, meaning.status)
	case h.onError != nil:
		forbidCaching(w.Header())
		h.onError(w, r, err)
	case meaning.status == 0:
		h.logError(r.Context(), "ratelimit: the limiter failed, so requests are served unchecked", err, checks)
		h.serveUncharged(w, r)
	default:
		h.logError(r.Context(), "ratelimit: the limiter failed, so requests are turned away", err, checks)
		writeProblem(w, meaning.status)
	}
}

// logError logs at most once a minute, and hides the checks' keys.
func (m *middleware) logError(ctx context.Context, message string, err error, checks []Check) {
	m.errorLog.Do(func() {
		keys := make([]string, len(checks))
		for i := range checks {
			keys[i] = checks[i].Key
		}
		m.logger().ErrorContext(ctx, message, "error", redact.Error(err, keys))
	})
}
