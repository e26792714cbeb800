package grpclimit

import (
	"context"
	"maps"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// An outbox holds the middleware's headers until the last moment, since grpc can add to a
// call's metadata but not replace it. That lets the next interceptor in a chain show a tighter
// limit instead, and lets a call that fails go without a header.
type outbox struct {
	ctx context.Context // the first interceptor's

	mu       sync.Mutex
	header   http.Header // it is replaced, and never changed
	pending  bool        // grpc has yet to be given header
	inHeader metadata.MD // what grpc has been given for the call's header
}

func (o *outbox) put(header http.Header) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.header = header
	o.pending = len(header) > 0
}

func (o *outbox) contents() http.Header {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.header
}

// moveToHeader adds what is pending to the call's header, or to its trailer if the header has gone.
func (o *outbox) moveToHeader() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.pending {
		return
	}
	o.pending = false

	md := metadataOf(o.header)
	if o.inHeader == nil {
		o.inHeader = md
	} else {
		for name := range o.inHeader {
			delete(md, name)
		}
		maps.Copy(o.inHeader, md)
	}
	if err := grpc.SetHeader(o.ctx, md); err != nil {
		_ = grpc.SetTrailer(o.ctx, md) // This fails only if the call is over.
	}
}

// moveToTrailer adds what is pending to the trailer of a call that has failed. In the header,
// it would switch off the client's retry policy, which applies only until a header arrives.
func (o *outbox) moveToTrailer() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.pending {
		return
	}
	o.pending = false
	_ = grpc.SetTrailer(o.ctx, metadataOf(o.header)) // This fails only if the call is over.
}
