package ratelimit

import (
	"net/http"

	"github.com/ratelimit/ratelimit/internal/clientip"
)

// A layer is what all of this package's middlewares do first: resolve the client,
// if there are options for that, and let skipped requests by.
type layer struct {
	*config
	resolves bool
	serve    serveFunc
	onSkip   func(http.ResponseWriter, *http.Request, http.Handler)
	next     http.Handler
}

// A serveFunc is the rest of a middleware. The resolved request may be nil.
type serveFunc func(w http.ResponseWriter, r *http.Request, next http.Handler, resolved *resolvedRequest)

func passOn(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }

func (c *config) wrap(serve serveFunc, onSkip func(http.ResponseWriter, *http.Request, http.Handler)) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		mustNotBeNil(c.caller, "handler", next)
		return &layer{c, c.resolver != clientip.Resolver{}, serve, onSkip, next}
	}
}

func (l *layer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var resolved *resolvedRequest
	if l.resolves {
		resolved = new(resolvedRequest)
		resolved.context.Context = r.Context()
		l.resolver.ResolveRequest(&resolved.context.Client, r, nil)
		resolved.request = *r.WithContext(&resolved.context)
		defer copyBack(r, &resolved.request)
		r = &resolved.request
	}
	for _, skip := range l.skips {
		if skip(r) {
			l.onSkip(w, r, l.next)
			return
		}
	}
	l.serve(w, r, l.next, resolved)
}

// A resolvedRequest is a copy of a request that carries its client, and all else
// that it needs, in one allocation.
type resolvedRequest struct {
	request http.Request
	context clientip.Context
	space   headerSpace
}

func (rr *resolvedRequest) client(r *http.Request, scratch *clientip.Client) *clientip.Client {
	if rr == nil {
		return clientip.Of(r, scratch)
	}
	return &rr.context.Client
}

func (rr *resolvedRequest) headerSpace() *headerSpace {
	if rr == nil {
		return nil
	}
	return &rr.space
}

// copyBack shows outer layers what was set on our copy of their request: the
// pattern for their metrics, and the form whose files the server must delete.
func copyBack(original, copied *http.Request) {
	if original.Pattern != copied.Pattern {
		original.Pattern = copied.Pattern
	}
	if original.MultipartForm != copied.MultipartForm {
		original.MultipartForm = copied.MultipartForm
	}
}
