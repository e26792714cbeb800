package grpclimit

import (
	"cmp"
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc"
)

type callKey struct{}

// callFrom returns the call of the nearest interceptor, or nil.
func callFrom(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// A requestContext is the call's context as the middleware sees it.
type requestContext struct {
	context.Context
	call      *call
	localAddr net.Addr // nil if it isn't known
}

// Value implements context.Context.
func (c *requestContext) Value(key any) any {
	if key == (callKey{}) {
		return c.call
	}
	if key == http.LocalAddrContextKey && c.localAddr != nil {
		return c.localAddr
	}
	return c.Context.Value(key)
}

// Err reports a deadline that passes during the handler as a hang-up. Over HTTP only the
// server sets deadlines, so the middleware would take it for the server's failure, and
// might refund the call. In gRPC the client sets them. Before the handler starts, the error is
// left alone, since the limiter compares it with its store's to tell a deadline from an outage.
func (c *requestContext) Err() error {
	if c.call.abandoned.Load() {
		return context.Canceled
	}
	err := c.Context.Err()
	if err != nil && c.call.started.Load() {
		return context.Canceled
	}
	return err
}

// A handlerContext is the context that the middleware passed on, as the gRPC handler sees it.
type handlerContext struct {
	context.Context
	call *call
}

// Err tells a deadline from a hang-up again.
func (c *handlerContext) Err() error {
	select {
	case <-c.Done():
		return cmp.Or(c.call.ctx.Err(), c.Context.Err())
	default:
		return nil
	}
}

// Value empties the outbox when the handler looks up its transport stream, which is the only
// notice that [grpc.SendHeader] gives. Wrapping that stream instead would break
// [grpc.SetSendCompressor], which needs grpc's own type.
func (c *handlerContext) Value(key any) any {
	value := c.Context.Value(key)
	if _, isStream := value.(grpc.ServerTransportStream); isStream {
		c.call.outbox.moveToHeader()
	}
	return value
}
