package ratelimit

import (
	"context"
	"errors"
	"net/http"
)

// WithReservation lets the handler settle or refund the request's charge, through
// [ReservationFrom]. The limiter must have a Reserve method, which is then called
// instead of Allow.
func WithReservation() Option {
	return option("WithReservation", forRateLimit, func(c *config) { c.sharesReservation = true }).repeatable()
}

// WithRefundIf refunds a request when refund is true for its response's status:
// to count only failed logins, or not to charge for your own 5xx. The charge comes
// first, so parallel guesses can't slip through. Nothing is refunded after a
// disconnect, a panic or a hijack. The limiter must have a Reserve method, which is
// then called instead of Allow.
func WithRefundIf(refund func(status int) bool) Option {
	return option("WithRefundIf", forRateLimit, func(c *config) {
		mustNotBeNil("WithRefundIf", "function", refund)
		c.refundIf = refund
	})
}

type reservationKey struct{}

// ReservationFrom returns the reservation that the nearest middleware with
// [WithReservation] made. Its Settle also finds the policies of outer ones. For a
// request that was skipped, it has nothing to correct; with no such middleware, it
// is nil and its methods return an error.
func ReservationFrom(ctx context.Context) *Reservation {
	reservation, _ := ctx.Value(reservationKey{}).(*Reservation)
	return reservation
}

type reserver interface {
	Reserve(ctx context.Context, checks ...Check) (*Reservation, error)
}

// serveReserved serves a request that was allowed, skipped or let through by an error.
func (m *middleware) serveReserved(w http.ResponseWriter, r *http.Request, next http.Handler, reservation *Reservation) {
	ctx := r.Context()
	if m.sharesReservation {
		reservation.outer = ReservationFrom(ctx)
		original := r
		r = r.WithContext(context.WithValue(ctx, reservationKey{}, reservation))
		defer copyBack(original, r)
	}
	if m.refundIf == nil || reservation.policies == nil {
		next.ServeHTTP(w, r)
		return
	}
	recorder := &statusRecorder{ResponseWriter: w}
	next.ServeHTTP(recorder, r)
	// Under gin, handlers write past the recorder. Taking that for a 200 would refund
	// every failed login.
	if inner, knows := w.(interface{ Status() int }); knows {
		recorder.record(inner.Status())
	}
	recorder.record(http.StatusOK)
	// A guesser that hangs up makes the handler fail with whatever status is refunded.
	if !recorder.hijacked && !disconnected(ctx) && m.refundIf(recorder.status) {
		if err := reservation.Refund(ctx); err != nil {
			m.logError(ctx, "ratelimit: a refund failed", err, nil)
		}
	}
}

// disconnected tells a client that has gone from a deadline of the server's own.
func disconnected(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }
