package grpclimit_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

func TestMiddlewareIsBuiltOncePerInterceptor(t *testing.T) {
	var built atomic.Int32
	s := serve(t, unary, succeed, func(next http.Handler) http.Handler {
		built.Add(1)
		return next
	})
	equal(t, "built for two interceptors", built.Load(), 2)
	s.expect(t, codes.OK)
	s.kind = stream
	s.expect(t, codes.OK)
	equal(t, "built after the calls", built.Load(), 2)
}

func TestBadMiddlewarePanicsAtStartUp(t *testing.T) {
	returnsNil := func(http.Handler) http.Handler { return nil }
	for want, build := range map[string]func(){
		"UnaryServerInterceptor: the middleware is nil":  func() { grpclimit.UnaryServerInterceptor(nil) },
		"StreamServerInterceptor: the middleware is nil": func() { grpclimit.StreamServerInterceptor(nil) },
		"the middleware returned a nil handler":          func() { grpclimit.UnaryServerInterceptor(returnsNil) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %q, want %q", got, want)
				}
			}()
			build()
		}()
	}
}

func TestParallelCallsGetExactlyTheLimit(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		s := serve(t, k, succeed, perHour(1000), perHour(20))
		var allowed atomic.Int32
		var calls sync.WaitGroup
		for range 100 {
			calls.Go(func() {
				if s.call(t.Context()).Code() == codes.OK {
					allowed.Add(1)
				}
			})
		}
		calls.Wait()
		equal(t, "allowed", allowed.Load(), 20)
	})
}

// echo answers each message until the client has finished.
func echo(ss grpc.ServerStream) error {
	message := new(emptypb.Empty)
	for ss.RecvMsg(message) == nil {
		if err := ss.SendMsg(message); err != nil {
			return err
		}
	}
	return nil //nolint:nilerr // The end of the client's messages is no failure.
}

func TestStreamIsChargedOnceAndHoldsItsSlot(t *testing.T) {
	limit := stack(ratelimit.MaxInFlight(1), perHour(5))
	s := &service{kind: unary, handle: succeed, handleStream: echo, limits: []middleware{limit}}
	cs, err := s.start(t).open(t.Context())
	noError(t, err)
	for range 10 {
		noError(t, cs.SendMsg(new(emptypb.Empty)))
		noError(t, cs.RecvMsg(new(emptypb.Empty)))
	}
	header, err := cs.Header()
	noError(t, err)
	equal(t, "remaining while the stream is open", header[remaining], []string{"4"})
	equal(t, "delay while the slot is held", s.expect(t, codes.ResourceExhausted).retryDelay(), time.Second)

	noError(t, cs.CloseSend())
	noError(t, drain(cs))
	equal(t, "remaining afterwards", s.expect(t, codes.OK).header[remaining], []string{"3"})
}

func TestPanicPassesThroughAndFreesTheSlot(t *testing.T) {
	recovering := around(func(_ context.Context, next func() error) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = status.Error(codes.DataLoss, fmt.Sprint(cause))
			}
		}()
		return next()
	})
	eachKind(t, func(t *testing.T, k kind) {
		s := &service{kind: k, handle: func(context.Context) error { panic("boom") }, serverOptions: recovering}
		s.limits = []middleware{stack(ratelimit.MaxInFlight(1), perHour(3, refundAnything))}
		s.start(t)
		for range 3 {
			equal(t, "message", s.expect(t, codes.DataLoss).Message(), "boom")
		}
		s.expect(t, codes.ResourceExhausted)
	})
}

func TestMiddlewareThatNeverCallsTheHandlerIsAnError(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		silent := layer(func(http.ResponseWriter, *http.Request, http.Handler) {})
		r := serve(t, k, succeed, silent).expect(t, codes.Internal)
		equal(t, "the cause is named", strings.Contains(r.Message(), "no answer"), true)
	})
}

func TestMiddlewareThatDropsTheContextIsAnError(t *testing.T) {
	dropping := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r.WithContext(context.Background()))
	})
	r := serve(t, unary, succeed, dropping).expect(t, codes.Internal)
	equal(t, "the cause is named", strings.Contains(r.Message(), "replaced the request's context"), true)
}

func TestHandlerRunsOnceAndNeverAfterTheCall(t *testing.T) {
	var runs atomic.Int32
	count := func(context.Context) error {
		runs.Add(1)
		return nil
	}

	twice := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		next.ServeHTTP(w, r)
	})
	serve(t, unary, count, twice).expect(t, codes.OK)
	equal(t, "runs", runs.Load(), 1)

	later := make(chan func(), 1)
	postponing := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		later <- func() { next.ServeHTTP(w, r) }
	})
	serve(t, unary, count, postponing).expect(t, codes.Internal)
	receive(t, later)()
	equal(t, "runs", runs.Load(), 1)
}

func TestHandlerOnAnotherGoroutine(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		t.Run("in time", func(t *testing.T) {
			timeout := func(next http.Handler) http.Handler { return http.TimeoutHandler(next, time.Hour, "") }
			split := ratelimit.WithHeaders(ratelimit.HeadersSplit)
			r := serve(t, k, succeed, stack(perHour(5), timeout, perHour(9, split))).expect(t, codes.OK)
			equal(t, "the outer limit", r.header[remaining], []string{"4"})
			equal(t, "the inner limit", r.header["ratelimit-remaining"], []string{"8"})
		})

		t.Run("too late", func(t *testing.T) {
			started, release, returned := make(chan struct{}), make(chan struct{}), make(chan struct{})
			givesUp := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				go func() {
					defer close(returned)
					next.ServeHTTP(w, r)
				}()
				<-started
				http.Error(w, "too slow", http.StatusGatewayTimeout)
			})
			s := serve(t, k, func(ctx context.Context) error {
				close(started)
				_ = grpc.SetHeader(ctx, map[string][]string{"own": {"value"}}) // This fails if the call is over.
				<-release
				return nil
			}, stack(perHour(5), givesUp))

			equal(t, "message", s.expect(t, codes.DeadlineExceeded).Message(), "too slow")
			close(release)
			receive(t, returned)
		})

		t.Run("not waited for", func(t *testing.T) {
			var running sync.WaitGroup
			detaching := layer(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				running.Go(func() { next.ServeHTTP(w, r) })
			})
			s := serve(t, k, succeed, stack(detaching, perHour(1000)))
			for range 300 {
				// Either may win. The client of a unary call fails a success that has no response.
				r := s.call(t.Context())
				if r.Code() != codes.OK && !strings.Contains(r.Message(), "no answer") {
					t.Fatalf("the call ended with %v", r.Status)
				}
			}
			running.Wait()
		})
	})
}
