package grpclimit_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

func TestRefundIfSeesTheHandlersCodeAsAStatus(t *testing.T) {
	statuses := map[error]int{
		nil:                      200,
		errors.New("plain"):      500,
		context.DeadlineExceeded: 504,
		fmt.Errorf("wrapped: %w", status.Error(codes.NotFound, "")): 404,
	}
	for code, httpStatus := range map[codes.Code]int{
		codes.Canceled: 499, codes.Unknown: 500, codes.InvalidArgument: 400, codes.DeadlineExceeded: 504,
		codes.NotFound: 404, codes.AlreadyExists: 409, codes.PermissionDenied: 403, codes.ResourceExhausted: 429,
		codes.FailedPrecondition: 400, codes.Aborted: 409, codes.OutOfRange: 400, codes.Unimplemented: 501,
		codes.Internal: 500, codes.Unavailable: 503, codes.DataLoss: 500, codes.Unauthenticated: 401,
	} {
		statuses[status.Error(code, "failed")] = httpStatus
	}

	eachKind(t, func(t *testing.T, k kind) {
		errs := make(chan error, 1)
		seen := make(chan int, 1)
		limit := perHour(100, ratelimit.WithRefundIf(func(httpStatus int) bool {
			seen <- httpStatus
			return false
		}))
		options, ends := reportEnds()
		s := &service{kind: k, handle: func(context.Context) error { return <-errs }, limits: []middleware{limit}}
		s.serverOptions = options
		s.start(t)

		for err, want := range statuses {
			errs <- err
			s.call(t.Context())
			equal(t, fmt.Sprint("status for ", err), receive(t, seen), want)
			equal(t, "the call's error", receive(t, ends), err)
		}
	})
}

func TestOnlyFailedLoginsCount(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		errs := make(chan error, 1)
		limit := perHour(1, ratelimit.WithRefundIf(func(httpStatus int) bool { return httpStatus == http.StatusOK }))
		s := serve(t, k, func(context.Context) error { return <-errs }, limit)
		for range 3 {
			errs <- nil
			s.expect(t, codes.OK)
		}
		errs <- status.Error(codes.Unauthenticated, "wrong password")
		s.expect(t, codes.Unauthenticated)
		s.expect(t, codes.ResourceExhausted)
	})
}

func refundServerErrors(httpStatus int) bool { return httpStatus >= http.StatusInternalServerError }

func TestServersFailureIsRefundedWithinTheDeadline(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		fail := func(context.Context) error { return status.Error(codes.Internal, "our fault") }
		s := serve(t, k, fail, perHour(1, ratelimit.WithRefundIf(refundServerErrors)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for range 3 {
			r := s.call(ctx)
			equal(t, "code", r.Code(), codes.Internal)
			equal(t, "remaining", r.trailer[remaining], []string{"0"})
		}
	})
}

// refundAnything is the most that WithRefundIf can give away.
var refundAnything = ratelimit.WithRefundIf(func(int) bool { return true })

func failWhenDone(ctx context.Context) error {
	<-ctx.Done()
	return status.Error(codes.Internal, "the query was interrupted")
}

// chargeStands makes one call with ctx, under a limit of one, and checks that the next is refused.
func (s *service) chargeStands(ctx context.Context, t *testing.T) {
	t.Helper()
	options, ends := reportEnds()
	s.serverOptions = append(options, s.serverOptions...)
	s.start(t).call(ctx)
	_ = receive(t, ends)

	next, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	equal(t, "the next call", s.call(next).Code(), codes.ResourceExhausted)
}

func TestCancellingEarnsNoRefund(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s := &service{kind: k, limits: []middleware{perHour(1, refundAnything)}}
		s.handle = func(ctx context.Context) error {
			cancel()
			return failWhenDone(ctx)
		}
		s.chargeStands(ctx, t)
	})
}

func TestShortDeadlineEarnsNoRefund(t *testing.T) {
	timeout := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Hour, "") }
	eachKind(t, func(t *testing.T, k kind) {
		t.Run("sent by the client", func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			s := &service{kind: k, handle: failWhenDone, limits: []middleware{perHour(1, refundAnything)}}
			s.chargeStands(ctx, t)
		})

		for name, limits := range map[string][]middleware{
			"with no hang-up":      {perHour(1, refundAnything)},
			"in the first of two":  {perHour(1, refundAnything), perHour(9)},
			"in the second of two": {perHour(9), perHour(1, refundAnything)},
		} {
			t.Run(name, func(t *testing.T) {
				s := &service{kind: k, handle: failWhenDone, limits: limits}
				s.serverOptions = timeOutAfter(300 * time.Millisecond)
				s.chargeStands(t.Context(), t)
			})
		}

		t.Run("that another middleware answers", func(t *testing.T) {
			s := &service{kind: k, limits: []middleware{stack(perHour(1, refundAnything), timeout)}}
			s.serverOptions = timeOutAfter(300 * time.Millisecond)
			s.handle = func(context.Context) error {
				<-t.Context().Done()
				return nil
			}
			s.chargeStands(t.Context(), t)
		})

		t.Run("that the handler gives up on early", func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			s := &service{kind: k, limits: []middleware{perHour(1, refundAnything)}}
			s.handle = func(context.Context) error { return context.DeadlineExceeded }
			s.chargeStands(ctx, t)
		})

		t.Run("under a middleware's own context", func(t *testing.T) {
			ownContext := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				ctx, cancel := context.WithCancel(r.Context())
				defer cancel()
				next.ServeHTTP(w, r.WithContext(ctx))
			})
			limit := stack(ownContext, perHour(1, ratelimit.WithRefundIf(refundServerErrors)))
			s := &service{kind: k, handle: failWhenDone, limits: []middleware{limit}}
			s.serverOptions = timeOutAfter(300 * time.Millisecond)
			s.chargeStands(t.Context(), t)
		})
	})
}

// An overdueContext is past its deadline, but its timer has yet to fire.
type overdueContext struct{ context.Context }

func (overdueContext) Deadline() (time.Time, bool) { return time.Now().Add(-time.Millisecond), true }

func TestDeadlineCountsBeforeItsTimerFires(t *testing.T) {
	intercept := grpclimit.UnaryServerInterceptor(perHour(1, refundAnything))
	fail := func(context.Context, any) (any, error) { return nil, status.Error(codes.Internal, "i/o timeout") }
	_, err := intercept(overdueContext{t.Context()}, nil, new(grpc.UnaryServerInfo), fail)
	equal(t, "the late call", status.Code(err), codes.Internal)
	_, err = intercept(t.Context(), nil, new(grpc.UnaryServerInfo), fail)
	equal(t, "the next call", status.Code(err), codes.ResourceExhausted)
}

func TestBadMessageEarnsNoRefund(t *testing.T) {
	options, ends := reportEnds()
	s := &service{kind: stream, limits: []middleware{perHour(1, refundAnything)}, serverOptions: options}
	s.handleStream = func(ss grpc.ServerStream) error { return ss.RecvMsg(new(wrapperspb.StringValue)) }
	cs, err := s.start(t).open(t.Context())
	noError(t, err)
	noError(t, cs.SendMsg(wrapperspb.Bytes([]byte{0xff}))) // This isn't UTF-8, so it is no string.
	equal(t, "code", status.Code(receive(t, ends)), codes.Internal)

	cs, err = s.open(t.Context())
	noError(t, err)
	_ = cs.SendMsg(new(emptypb.Empty)) // This fails if the refusal is here already.
	equal(t, "the next call", status.Code(drain(cs)), codes.ResourceExhausted)
}

func TestHandlerSeesItsDeadlineAsOne(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := &service{kind: k, limits: []middleware{perHour(9), perHour(9)}, serverOptions: timeOutAfter(20 * time.Millisecond)}
		s.handle = func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}
		s.start(t).expect(t, codes.DeadlineExceeded)
	})
}

func TestAHandlersContextHasNoErrorUntilItIsDone(t *testing.T) {
	intercept := grpclimit.UnaryServerInterceptor(ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(1))))
	var kept context.Context
	givesUpEarly := func(ctx context.Context, _ any) (any, error) {
		kept = ctx
		return nil, context.DeadlineExceeded
	}
	_, _ = intercept(serverContext(t, typicalMetadata()), nil, &grpc.UnaryServerInfo{FullMethod: "/a.B/C"}, givesUpEarly)
	if err := kept.Err(); err != nil {
		t.Errorf("got %v from a context that is still live", err)
	}
}

func TestHandlerSettlesItsReservation(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		settle := func(ctx context.Context) error { return ratelimit.ReservationFrom(ctx).Settle(ctx, "default", 4) }
		s := serve(t, k, settle, perHour(10, ratelimit.WithReservation()))
		equal(t, "first", s.expect(t, codes.OK).header[remaining], []string{"9"})
		equal(t, "second", s.expect(t, codes.OK).header[remaining], []string{"5"})
	})
}
