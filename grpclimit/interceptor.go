package grpclimit

import (
	"context"
	"net/http"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// UnaryServerInterceptor returns an interceptor that passes each call through limit, which
// is usually [ratelimit.Middleware], [ratelimit.MaxInFlight], or a function that stacks
// several. It calls limit once, now, and panics if limit or its result is nil.
func UnaryServerInterceptor(limit func(http.Handler) http.Handler) grpc.UnaryServerInterceptor {
	limited := mustWrap("UnaryServerInterceptor", limit)

	return func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		c := newCall(ctx, func(ctx *handlerContext) (any, error) {
			return handler(ctx, req)
		})
		return c.passThrough(limited, info.FullMethod)
	}
}

// StreamServerInterceptor is [UnaryServerInterceptor] for streams. A stream is charged
// once, when it opens, and holds a slot of [ratelimit.MaxInFlight] until it ends.
// Interceptors that are given the same limit share its counts and its slots.
func StreamServerInterceptor(limit func(http.Handler) http.Handler) grpc.StreamServerInterceptor {
	limited := mustWrap("StreamServerInterceptor", limit)

	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		c := newCall(stream.Context(), func(ctx *handlerContext) (any, error) {
			return nil, handler(server, &limitedStream{ServerStream: stream, ctx: ctx})
		})
		_, err := c.passThrough(limited, info.FullMethod)
		return err
	}
}

// mustWrap puts the middleware around the one handler that serves every call.
func mustWrap(caller string, limit func(http.Handler) http.Handler) http.Handler {
	if limit == nil {
		panic("grpclimit: " + caller + ": the middleware is nil; pass one, such as ratelimit.Middleware(limiter)")
	}
	limited := limit(http.HandlerFunc(serveCall))
	if limited == nil {
		panic("grpclimit: " + caller + ": the middleware returned a nil handler; it must wrap the one that it is given")
	}
	return limited
}

// A limitedStream is the stream that a handler is given.
type limitedStream struct {
	grpc.ServerStream
	ctx *handlerContext
}

// Context implements grpc.ServerStream.
func (s *limitedStream) Context() context.Context { return s.ctx }

// SendHeader implements grpc.ServerStream.
func (s *limitedStream) SendHeader(md metadata.MD) error {
	s.ctx.call.outbox.moveToHeader()
	return s.ServerStream.SendHeader(md)
}

// SendMsg implements grpc.ServerStream. The first message takes the header with it.
func (s *limitedStream) SendMsg(message any) error {
	s.ctx.call.outbox.moveToHeader()
	return s.ServerStream.SendMsg(message)
}
