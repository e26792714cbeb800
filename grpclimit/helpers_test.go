package grpclimit_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/grpclimit"
)

type middleware = func(http.Handler) http.Handler

// A kind is the name of one of the test service's two methods.
type kind string

const (
	unary  kind = "Unary"
	stream kind = "Stream"
)

func (k kind) method() string { return "/test.Service/" + string(k) }

func eachKind(t *testing.T, test func(*testing.T, kind)) {
	for _, k := range []kind{unary, stream} {
		t.Run(string(k), func(t *testing.T) { test(t, k) })
	}
}

// A service is a real server on loopback, and its client.
type service struct {
	kind kind
	// handle is the body of both methods. The stream sends one message if it returns nil.
	handle func(context.Context) error
	// handleStream replaces the stream's whole handler.
	handleStream func(grpc.ServerStream) error
	limits       []middleware // each gets an interceptor

	serverOptions []grpc.ServerOption // their interceptors come before the limits
	dialOptions   []grpc.DialOption
	listener      net.Listener

	conn *grpc.ClientConn
}

// serve starts a service with an interceptor for each limit.
func serve(t *testing.T, k kind, handle func(context.Context) error, limits ...middleware) *service {
	s := &service{kind: k, handle: handle, limits: limits}
	return s.start(t)
}

func (s *service) start(t *testing.T) *service {
	options := s.serverOptions
	for _, limit := range s.limits {
		options = append(options, interceptors(limit)...)
	}
	server := grpc.NewServer(options...)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "test.Service",
		Methods:     []grpc.MethodDesc{{MethodName: string(unary), Handler: s.serveUnary}},
		Streams: []grpc.StreamDesc{
			{StreamName: string(stream), Handler: s.serveStream, ClientStreams: true, ServerStreams: true},
		},
	}, nil)

	var err error
	if s.listener == nil {
		s.listener, err = net.Listen("tcp", "127.0.0.1:0")
		noError(t, err)
	}
	go func() { _ = server.Serve(s.listener) }()
	t.Cleanup(server.Stop)

	defaults := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()}
	s.conn, err = grpc.NewClient("passthrough:///"+s.listener.Addr().String(), append(defaults, s.dialOptions...)...)
	noError(t, err)
	t.Cleanup(func() { _ = s.conn.Close() })
	return s
}

func interceptors(limit middleware) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limit)),
		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(limit)),
	}
}

// around returns interceptors of both kinds that run intercept.
func around(intercept func(ctx context.Context, next func() error) error) []grpc.ServerOption {
	forUnary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (resp any, err error) {
		err = intercept(ctx, func() (err error) {
			resp, err = next(ctx, req)
			return err
		})
		return resp, err
	}
	forStream := func(server any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		return intercept(ss.Context(), func() error { return next(server, ss) })
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(forUnary), grpc.ChainStreamInterceptor(forStream)}
}

// reportEnds returns interceptors that send each call's result, as the server has it, to the channel.
func reportEnds() ([]grpc.ServerOption, <-chan error) {
	ends := make(chan error, 10)
	return around(func(_ context.Context, next func() error) error {
		err := next()
		ends <- err
		return err
	}), ends
}

//nolint:revive // grpc fixes the order of the parameters.
func (s *service) serveUnary(
	_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor,
) (any, error) {
	request := new(emptypb.Empty)
	if err := decode(request); err != nil {
		return nil, err
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: unary.method()},
		func(ctx context.Context, request any) (any, error) { return request, s.handle(ctx) })
}

func (s *service) serveStream(_ any, ss grpc.ServerStream) error {
	if s.handleStream != nil {
		return s.handleStream(ss)
	}
	if err := s.handle(ss.Context()); err != nil {
		return err
	}
	return ss.SendMsg(new(emptypb.Empty))
}

// A result is all that the client learns from a call.
type result struct {
	*status.Status
	header, trailer metadata.MD
}

// call makes one call with these pairs of metadata, and waits for its end.
func (s *service) call(ctx context.Context, pairs ...string) result {
	ctx = metadata.AppendToOutgoingContext(ctx, pairs...)
	var r result
	options := []grpc.CallOption{grpc.Header(&r.header), grpc.Trailer(&r.trailer)}
	if s.kind == unary {
		r.Status = status.Convert(s.conn.Invoke(ctx, unary.method(), new(emptypb.Empty), new(emptypb.Empty), options...))
		return r
	}
	cs, err := s.open(ctx, options...)
	if err == nil {
		err = drain(cs)
	}
	r.Status = status.Convert(err)
	return r
}

func (s *service) open(ctx context.Context, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, stream.method(), options...)
}

// drain reads a stream to its end, and returns its error.
func drain(cs grpc.ClientStream) error {
	for {
		err := cs.RecvMsg(new(emptypb.Empty))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// expect makes a call, and checks its code.
func (s *service) expect(t *testing.T, code codes.Code, pairs ...string) result {
	t.Helper()
	r := s.call(t.Context(), pairs...)
	if r.Code() != code {
		t.Fatalf("the call ended with %v, want %v", r.Status, code)
	}
	return r
}

// all returns a key's values from both the header and the trailer.
func (r result) all(key string) []string { return slices.Concat(r.header[key], r.trailer[key]) }

// retryDelay returns the delay in the RetryInfo, or 0 if there is none.
func (r result) retryDelay() time.Duration {
	for _, detail := range r.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return info.GetRetryDelay().AsDuration()
		}
	}
	return 0
}

const remaining = "x-ratelimit-remaining"

func succeed(context.Context) error { return nil }

func perHour(n int, opts ...ratelimit.Option) middleware {
	return ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerHour(n)), opts...)
}

// stack composes middlewares, the first outermost.
func stack(layers ...middleware) middleware {
	return func(next http.Handler) http.Handler {
		for _, layer := range slices.Backward(layers) {
			next = layer(next)
		}
		return next
	}
}

// layer makes a middleware of one function.
func layer(serve func(w http.ResponseWriter, r *http.Request, next http.Handler)) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, next) })
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(30 * time.Second):
		t.Fatal("nothing arrived in 30 seconds")
		panic("unreachable")
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// timeOutAfter returns interceptors that give each call a deadline which only the server knows.
// With the client's own, the deadline would race with the client's hang-up.
func timeOutAfter(d time.Duration) []grpc.ServerOption {
	forUnary := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		return next(ctx, req)
	}
	forStream := func(server any, ss grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
		ctx, cancel := context.WithTimeout(ss.Context(), d)
		defer cancel()
		return next(server, &streamWithContext{ServerStream: ss, ctx: ctx})
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(forUnary), grpc.ChainStreamInterceptor(forStream)}
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s *streamWithContext) Context() context.Context { return s.ctx }
