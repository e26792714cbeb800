package grpclimit

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A call is one RPC on its way through one interceptor.
type call struct {
	ctx     context.Context // as the interceptor was given it
	handler func(*handlerContext) (any, error)
	outbox  *outbox // ownOutbox, or that of an earlier interceptor in the chain

	// These are here so that they share one allocation.
	request    http.Request
	url        url.URL
	catcher    metadataCatcher
	requestCtx requestContext
	handlerCtx handlerContext
	writer     responseWriter
	ownOutbox  outbox

	// started is set when the handler is called, and abandoned if it then ends for a reason
	// that the client chose.
	started   atomic.Bool
	abandoned atomic.Bool

	// A middleware may run the handler on another goroutine, and return without it.
	mu       sync.Mutex
	ended    bool // the middleware has returned
	finished bool // the handler has returned response and err
	response any
	err      error
}

func newCall(ctx context.Context, handler func(*handlerContext) (any, error)) *call {
	c := &call{ctx: ctx, handler: handler}
	if earlier := callFrom(ctx); earlier != nil {
		// Starting from the earlier headers lets the middleware show the tighter limit.
		c.outbox = earlier.outbox
		c.writer.header = earlier.outbox.contents().Clone()
	} else {
		c.outbox = &c.ownOutbox
		c.outbox.ctx = ctx
	}
	return c
}

// passThrough shows the call to the middleware, and returns what the client should get.
func (c *call) passThrough(limited http.Handler, method string) (any, error) {
	limited.ServeHTTP(&c.writer, c.asRequest(method))
	response, err := c.end()

	if c.outbox != &c.ownOutbox {
		return response, err
	}
	if err != nil {
		c.outbox.moveToTrailer()
	} else {
		c.outbox.moveToHeader()
	}
	return response, err
}

// end returns the handler's result if there is one, or else the middleware's answer.
func (c *call) end() (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	if c.finished {
		return c.response, c.err
	}

	answer := c.writer.written()
	if answer.header != nil {
		c.outbox.put(answer.header)
	}
	if err := c.contextErr(); err != nil {
		return nil, status.FromContextError(err).Err()
	}
	return nil, answer.asError()
}

// serveCall is the handler inside the middleware. It runs the gRPC handler of the request's call.
func serveCall(w http.ResponseWriter, r *http.Request) {
	c := callFrom(r.Context())
	if c == nil {
		http.Error(w, "grpclimit: the middleware replaced the request's context; derive the new one from r.Context()",
			http.StatusInternalServerError)
		return
	}
	if !c.start(w) {
		return
	}

	c.handlerCtx = handlerContext{Context: r.Context(), call: c}
	response, err := c.handler(&c.handlerCtx)
	if !c.finish(response, err) {
		return
	}

	code := codeOf(err)
	if c.clientGaveUp(code) {
		c.abandoned.Store(true)
		code = codes.Canceled
	}
	w.WriteHeader(httpStatusOf(code))
}

// start takes the headers that the middleware has set. It reports whether the handler may
// run, which it may only once, and not after the call has ended.
func (c *call) start(w http.ResponseWriter) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended || c.started.Load() {
		return false
	}
	c.started.Store(true)
	c.outbox.put(c.writer.takeHeader(w))
	return true
}

// finish keeps the handler's result, and reports whether the middleware is still waiting for it.
func (c *call) finish(response any, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = true
	c.response = response
	c.err = err
	return !c.ended
}

// clientGaveUp reports whether the client may be the cause of the handler's code.
func (c *call) clientGaveUp(code codes.Code) bool {
	if code == codes.DeadlineExceeded {
		// A handler can give up early on a deadline that it sees it won't meet.
		if _, hasDeadline := c.ctx.Deadline(); hasDeadline {
			return true
		}
	}
	return c.contextErr() != nil
}

// contextErr is the context's error, without waiting for its timer to notice the deadline.
func (c *call) contextErr() error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if deadline, hasDeadline := c.ctx.Deadline(); hasDeadline && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return nil
}
