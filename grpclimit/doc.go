// Package grpclimit limits a grpc-go server with the middleware of package ratelimit.
//
//	limit := ratelimit.Middleware(ratelimit.InMemory(ratelimit.PerMinute(100)))
//	server := grpc.NewServer(
//		grpc.ChainUnaryInterceptor(grpclimit.UnaryServerInterceptor(limit)),
//		grpc.ChainStreamInterceptor(grpclimit.StreamServerInterceptor(limit)),
//	)
//
// It has no options of its own. The interceptors show each call to the middleware as an
// HTTP request, so the middleware's options and key functions work as they do for HTTP.
//
// # The request
//
// It is a POST with no body. Its path is the full method, such as "/shop.Orders/Create",
// its Host is the :authority, and its headers are the incoming metadata. RemoteAddr and TLS
// describe the peer. Values that the middleware adds to the request's context reach the
// handler; changes to the request's headers don't.
//
// # The answer
//
// A refusal is ResourceExhausted. Its details hold a RetryInfo, unless no wait would help.
// [ratelimit.ErrUnavailable] is Unavailable, and a mistake such as an unknown policy is
// Internal. If the middleware writes some other status, the call gets the nearest code,
// and a body of plain text becomes its message.
//
// The response's headers go out as metadata, apart from those that only HTTP needs. They
// are in the call's header, or in its trailer if it fails before it has one.
//
// # Refunds
//
// [ratelimit.WithRefundIf] sees the handler's code as an HTTP status: 200 for OK, 401 for
// Unauthenticated, 500 for Internal, and so on. A call that is cancelled or misses its
// deadline is never refunded, since the client chooses both.
package grpclimit
