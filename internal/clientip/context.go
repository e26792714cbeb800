package clientip

import (
	"context"
	"net/http"
)

// A Context carries a resolved client to the handlers below.
type Context struct {
	context.Context
	Client Client
}

// A contextKey has a field because pointers to empty values needn't be distinct.
type contextKey struct{ _ byte }

var clientKey = new(contextKey)

// Value implements context.Context.
func (c *Context) Value(key any) any {
	if key == clientKey {
		return &c.Client
	}
	return c.Context.Value(key)
}

// Resolved returns the client that an outer layer resolved, or nil.
func Resolved(ctx context.Context) *Client {
	client, _ := ctx.Value(clientKey).(*Client)
	return client
}

// trustNothing is the Resolver of a request that no layer has resolved.
var trustNothing Resolver

// PeerOf returns whoever opened r's connection, whatever an outer layer has resolved.
func PeerOf(r *http.Request) *Client {
	peer := &Client{Resolver: &trustNothing}
	peer.setPeer(r)
	return peer
}

// Of returns the client that an outer layer resolved for r. If there is none, it
// fills in scratch with the request's peer and returns that.
//
// The caller provides scratch, a zero Client, so that it can stay on the stack.
func Of(r *http.Request, scratch *Client) *Client {
	if client := Resolved(r.Context()); client != nil {
		return client
	}

	scratch.Resolver = &trustNothing
	scratch.setPeer(r)
	return scratch
}
