package grpclimit_test

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ratelimit/ratelimit"
)

func TestAllowedCallHasTheLimitInItsHeader(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		limit := perHour(5, ratelimit.WithHeaders(ratelimit.HeadersX|ratelimit.HeadersSplit|ratelimit.HeadersIETF))
		r := serve(t, k, succeed, limit).expect(t, codes.OK)
		equal(t, "keys", slices.Sorted(maps.Keys(r.header)), []string{
			"content-type", "ratelimit", "ratelimit-limit", "ratelimit-policy", "ratelimit-remaining", "ratelimit-reset",
			"x-ratelimit-limit", remaining, "x-ratelimit-reset",
		})
		equal(t, "limit", r.header["x-ratelimit-limit"], []string{"5"})
		equal(t, "remaining", r.header[remaining], []string{"4"})
		equal(t, "policy", r.header["ratelimit-policy"], []string{`"default";q=5;w=3600`})
		equal(t, "keys in the trailer", len(r.trailer), 0)
	})
}

func TestOnlyWhatGRPCCanUseIsSent(t *testing.T) {
	describe := ratelimit.WithHeaderFunc(func(h http.Header, _ ratelimit.Decision) {
		h.Set("X-Quota", "kept")
		h.Set("X-Quota-Bin", "\x00\n")
		h.Set("X-Newline", "a\r\nb")
		h.Set("X-Accent", "é")
		for _, name := range []string{"Bad Name", "", "Connection", "Content-Length", "Cdn-Cache-Control", "Vary"} {
			h.Set(name, "1")
		}
	})
	eachKind(t, func(t *testing.T, k kind) {
		r := serve(t, k, succeed, perHour(5, describe)).expect(t, codes.OK)
		equal(t, "header", map[string][]string(r.header), map[string][]string{
			"content-type": {"application/grpc"}, "x-quota": {"kept"}, "x-quota-bin": {"\x00\n"},
		})
	})
}

func TestHandlerSetsAndSendsItsOwnHeaders(t *testing.T) {
	own := metadata.Pairs("own", "value")
	check := func(t *testing.T, s *service) {
		s.limits = []middleware{perHour(9), perHour(5)}
		r := s.start(t).expect(t, codes.OK)
		equal(t, "the handler's", r.header["own"], []string{"value"})
		equal(t, "the limit's", r.header[remaining], []string{"4"})
		equal(t, "keys in the trailer", len(r.trailer), 0)
	}

	eachKind(t, func(t *testing.T, k kind) {
		check(t, &service{kind: k, handle: func(ctx context.Context) error { return grpc.SetHeader(ctx, own) }})
		check(t, &service{kind: k, handle: func(ctx context.Context) error { return grpc.SendHeader(ctx, own) }})
	})
	check(t, &service{kind: stream, handleStream: func(ss grpc.ServerStream) error { return ss.SetHeader(own) }})
	check(t, &service{kind: stream, handleStream: func(ss grpc.ServerStream) error { return ss.SendHeader(own) }})
}

func TestHandlerCanChooseACompressor(t *testing.T) {
	eachKind(t, func(t *testing.T, k kind) {
		choose := func(ctx context.Context) error { return grpc.SetSendCompressor(ctx, "identity") }
		serve(t, k, choose, perHour(1)).expect(t, codes.OK)
	})
}

func TestLimitGoesInTheTrailerOnceTheHeaderHasGone(t *testing.T) {
	sendHeaderFirst := around(func(ctx context.Context, next func() error) error {
		if err := grpc.SendHeader(ctx, nil); err != nil {
			return err
		}
		return next()
	})
	eachKind(t, func(t *testing.T, k kind) {
		s := &service{kind: k, handle: succeed, limits: []middleware{perHour(5)}, serverOptions: sendHeaderFirst}
		equal(t, "remaining", s.start(t).expect(t, codes.OK).trailer[remaining], []string{"4"})
	})
}

func TestClientsRetryPolicyStillWorks(t *testing.T) {
	const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 2, "initialBackoff": "0.001s",
		"maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`
	eachKind(t, func(t *testing.T, k kind) {
		var attempts atomic.Int32
		failOnce := func(context.Context) error {
			if attempts.Add(1) == 1 {
				return status.Error(codes.Unavailable, "try again")
			}
			return nil
		}
		s := &service{kind: k, handle: failOnce, limits: []middleware{perHour(5)}}
		s.dialOptions = []grpc.DialOption{grpc.WithDefaultServiceConfig(retries)}
		equal(t, "remaining", s.start(t).expect(t, codes.OK).all(remaining), []string{"3"})
	})
}

func TestSeveralLimitsShowTheTightestOnce(t *testing.T) {
	for name, limits := range map[string]func() []middleware{
		"stacked, tight first": func() []middleware { return []middleware{stack(perHour(2), perHour(9))} },
		"stacked, tight last":  func() []middleware { return []middleware{stack(perHour(9), perHour(2))} },
		"chained, tight first": func() []middleware { return []middleware{perHour(2), perHour(9)} },
		"chained, tight last":  func() []middleware { return []middleware{perHour(9), perHour(2)} },
		"chained, with slots":  func() []middleware { return []middleware{perHour(2), ratelimit.MaxInFlight(9)} },
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, k kind) {
				s := serve(t, k, succeed, limits()...)
				equal(t, "first", s.expect(t, codes.OK).all(remaining), []string{"1"})
				equal(t, "second", s.expect(t, codes.OK).all(remaining), []string{"0"})
				r := s.expect(t, codes.ResourceExhausted)
				equal(t, "refused", r.all(remaining), []string{"0"})
				equal(t, "limit", r.all("x-ratelimit-limit"), []string{"2"})
			})
		})
	}
}

func TestLaterDenialPromisesNoTokens(t *testing.T) {
	s := serve(t, unary, succeed, perHour(9), ratelimit.Middleware(ratelimit.InMemory(ratelimit.Deny())))
	if values := s.expect(t, codes.ResourceExhausted).all(remaining); slices.Contains(values, "8") {
		t.Errorf("remaining is %v", values)
	}
}

func TestHeaderIsNotDoubledByAnInterceptorBetweenLimits(t *testing.T) {
	between := around(func(ctx context.Context, next func() error) error {
		if err := grpc.SetHeader(ctx, metadata.Pairs("request-id", "1")); err != nil {
			return err
		}
		return next()
	})
	eachKind(t, func(t *testing.T, k kind) {
		s := &service{kind: k, handle: succeed, limits: []middleware{perHour(1)}}
		s.serverOptions = append(interceptors(perHour(9)), between...)
		equal(t, "allowed", s.start(t).expect(t, codes.OK).all(remaining), []string{"8"})
		equal(t, "refused", s.expect(t, codes.ResourceExhausted).trailer[remaining], []string{"0"})
	})
}
