package ratelimit

import (
	"context"
	"net/http"

	"github.com/ratelimit/ratelimit/internal/recorder"
)

// WithReservation lets the handler settle or refund the request's charge, through
// [ReservationFrom]. The limiter must be a [PolicyLimiter], or wrap one.
func WithReservation() Option {
	return option("WithReservation", forRateLimit, func(c *config) {
		c.sharesReservation = true
	}).repeatable()
}

// WithRefundIf refunds a request when refund is true for its response's status:
// to count only failed logins, or not to charge for your own 5xx. The charge comes
// first, so parallel guesses can't slip through. Nothing is refunded after a panic or
// a hijack, or if the client had gone before the status was written. The limiter must
// be a [PolicyLimiter], or wrap one.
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

// reserves reports whether a request's charge may be corrected afterwards.
func (c *config) reserves() bool { return c.sharesReservation || c.refundIf != nil }

// serveUncharged serves a request that was skipped, or let through by an error. It gets
// an empty reservation, so that a handler can always call Settle.
func (h *limitedHandler) serveUncharged(w http.ResponseWriter, r *http.Request) {
	if !h.sharesReservation {
		h.next.ServeHTTP(w, r)
		return
	}
	h.serveReserved(w, r, &Reservation{Decision: Decision{Allowed: true}})
}

// serveReserved serves a request whose charge the handler or its status may correct.
func (h *limitedHandler) serveReserved(w http.ResponseWriter, r *http.Request, reservation *Reservation) {
	ctx := r.Context()
	if h.sharesReservation {
		reservation.outer = ReservationFrom(ctx)
		original := r
		r = r.WithContext(context.WithValue(ctx, reservationKey{}, reservation))
		defer copyBack(original, r)
	}
	if h.refundIf == nil || !reservation.wasCharged() {
		h.next.ServeHTTP(w, r)
		return
	}

	recording := recorder.New(ctx, w)
	h.next.ServeHTTP(recording, r)
	status, delivered := recording.FinalStatus()
	// A guesser who hangs up could make the handler fail with a status that is refunded.
	if !delivered || !h.refundIf(status) {
		return
	}
	if err := reservation.Refund(ctx); err != nil {
		h.logError(ctx, "ratelimit: a refund failed", err, nil)
	}
}
