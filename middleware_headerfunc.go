package ratelimit

import (
	"context"
	"net/http"
)

// WithHeaderFunc describes the limit in a format of your own. It is called for each refusal, and
// for each allowed request whose Decision has a Limit. It takes the place of the default headers,
// and runs after any that [WithHeaders] asks for. A refusal has Retry-After in any case.
//
// Where stacked middlewares set the same headers, those of the one that refused, or else has
// the least remaining, are sent. For that, a function may be called again for one request.
func WithHeaderFunc(describe func(http.Header, Decision)) Option {
	return option("WithHeaderFunc", forRateLimit, func(c *config) {
		mustNotBeNil("WithHeaderFunc", "function", describe)
		c.headerFunc = describe
	})
}

// A tightestLayer is the context of a request that has passed middlewares with a header function.
// It has the one with the least remaining.
type tightestLayer struct {
	context.Context
	describe func(http.Header, Decision)
	decision Decision
}

type tightestLayerKey struct{}

// Value implements context.Context.
func (l *tightestLayer) Value(key any) any {
	if key == (tightestLayerKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// callHeaderFunc describes an allowed request, and returns the request to pass on. It can't read
// what an outer layer wrote in an unknown format, so it lets a tighter one have the last word.
func (c *config) callHeaderFunc(w http.ResponseWriter, r *http.Request, d *Decision) *http.Request {
	c.headerFunc(w.Header(), *d)
	outer, _ := r.Context().Value(tightestLayerKey{}).(*tightestLayer)
	if outer != nil && outer.decision.Remaining <= d.Remaining {
		outer.describe(w.Header(), outer.decision)
		return r
	}
	return r.WithContext(&tightestLayer{Context: r.Context(), describe: c.headerFunc, decision: *d})
}
