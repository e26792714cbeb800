// Package admin is a status page for a limiter, as HTML and as JSON: what each
// policy is doing, who is being refused, the store's health, a look-up and reset of
// one key, and how a client's address is resolved.
//
// Whoever can reach it can lift any limit. As with net/http/pprof, mount it behind
// your own authentication or on a private address; unlike that package, it
// registers nothing by itself.
package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/perpolicy"
)

// An Option configures the page.
type Option func(*handler)

// WithKeyLabel names the most refused keys. By default, and when label returns "",
// addresses and "user:" keys are shown as they are, and other keys, which may be
// secrets, are shown as a fingerprint. The function is called while a request is
// being refused, so it must be quick and safe for concurrent use.
func WithKeyLabel(label func(key string) string) Option {
	if label == nil {
		panic("admin: WithKeyLabel: the function is nil; pass one, or leave the option out")
	}
	return func(h *handler) { h.label = label }
}

// New returns the page for limiter, and starts counting. It works at any path.
//
// GET gives the page; with "Accept: application/json" or "?format=json", the same as
// JSON. POST takes a form whose "action" is "lookup" or "reset" (with "key", and
// perhaps "policy"), or "resolve" (with "peer" and "header").
//
// The page explains the client IP options of the layer above it, so wrap it in
// [ratelimit.ResolveClientIP] with the options that your service has.
func New(limiter *ratelimit.PolicyLimiter, opts ...Option) http.Handler {
	if limiter == nil {
		panic("admin: New: the limiter is nil; pass one")
	}

	h := &handler{
		limiter: limiter,
		label:   func(string) string { return "" },
		started: time.Now(),
		history: perpolicy.NewMap[history](limiter),
	}
	for _, opt := range opts {
		opt(h)
	}
	limiter.Observe(h.observe)

	// Without this, another site could make an operator's browser reset a key.
	return http.NewCrossOriginProtection().Handler(h)
}

// A handler counts a limiter's events, and serves the page.
type handler struct {
	limiter *ratelimit.PolicyLimiter
	label   func(key string) string // from WithKeyLabel
	started time.Time               // history and refused take times as the uptime since this

	history *perpolicy.Map[history]
	refused topKeys
}

// observe counts the outcome of one check.
func (h *handler) observe(_ context.Context, e ratelimit.Event) {
	uptime := time.Since(h.started)
	h.history.Get(e.Policy).add(e.Result, uptime)
	if e.Result != ratelimit.Allowed {
		h.refused.add(&e, uptime, h.describeKey)
	}
}

// ServeHTTP carries out the action of a POST. It answers with the whole page, even after an error.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p := &page{
		Scope:    "this process",
		Since:    h.started.UTC().Truncate(time.Second),
		ClientIP: explainClientIP(resolverOf(r), r),
	}

	var status int
	switch r.Method {
	case http.MethodGet, http.MethodHead:
		status = http.StatusOK
	case http.MethodPost:
		err := h.act(w, r, p)
		if err != nil {
			p.Error = err.Error()
		}
		status = statusFor(err)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		p.Error = "use GET or POST"
		status = http.StatusMethodNotAllowed
	}

	// The figures are read after the action, so that they show its effect.
	uptime := time.Since(h.started)
	p.Store = newStoreStatus(h.limiter.Status())
	p.Policies = h.policyStats(uptime)
	p.MostRefused, p.Refusals = h.refused.list(uptime)

	writePage(w, r, status, p)
}

// act carries out the form that r posted, and puts the form and its result in p.
func (h *handler) act(w http.ResponseWriter, r *http.Request, p *page) error {
	f, err := readForm(w, r)
	if err != nil {
		return err
	}
	p.Form = f

	switch f.Action {
	case actionLookup, actionReset:
		p.Lookup, err = h.lookUpForm(r.Context(), resolverOf(r), f)
		return err
	case actionResolve:
		pasted, err := explainPasted(resolverOf(r), f.Peer, f.Header)
		if err != nil {
			return err
		}
		p.ClientIP = pasted
		return nil
	default:
		return errors.New(`send a URL-encoded form whose "action" is "lookup", "reset" or "resolve"`)
	}
}

// statusFor returns the HTTP status for an action that ended with err.
func statusFor(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(err, ratelimit.ErrUnavailable) {
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}
