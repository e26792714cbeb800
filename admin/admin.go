// Package admin is a status page for a limiter, as HTML and as JSON: what each
// policy is doing, who is being refused, the store's health, a look-up and reset of
// one key, and how a client's address is resolved.
//
// Whoever can reach it can lift any limit. As with net/http/pprof, mount it behind
// your own authentication or on a private address; unlike that package, it
// registers nothing by itself.
package admin

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/perpolicy"
)

const maxFormBytes = 256 << 10

// An Option configures the page.
type Option func(*handler)

// WithKeyLabel names the most refused keys. By default, address and "user:" keys are
// shown as they are and others, which may be secrets, as a fingerprint; so they are
// when label returns "". It is called while a request is refused, so it must be
// quick and safe for concurrent use.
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
	h := &handler{limiter: limiter, started: time.Now(), label: func(string) string { return "" }}
	h.history = perpolicy.NewMap[series](limiter)
	for _, opt := range opts {
		opt(h)
	}
	limiter.Observe(h.observe)
	return http.NewCrossOriginProtection().Handler(h)
}

type handler struct {
	limiter *ratelimit.PolicyLimiter
	label   func(key string) string
	started time.Time
	history *perpolicy.Map[series]
	refused topKeys
}

// A page is all that a response shows.
type page struct {
	Scope       string        `json:"scope"`
	Since       time.Time     `json:"since"`
	Error       string        `json:"error,omitempty"`
	Lookup      *lookup       `json:"lookup,omitempty"`
	Store       storeStatus   `json:"store"`
	Policies    []policyStats `json:"policies"`
	MostRefused []refusedKey  `json:"most_refused"`
	Refusals    int64         `json:"recent_refusals"` // by all keys, over the same time
	ClientIP    resolution    `json:"client_ip"`

	Form struct{ Action, Key, Policy, Peer, Header string } `json:"-"`
}

type storeStatus struct {
	Shared    bool   `json:"shared"`
	Healthy   bool   `json:"healthy"`
	Error     string `json:"error,omitempty"`
	Keys      int    `json:"keys_in_memory"`
	Evictions uint64 `json:"evictions"`
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p, status := &page{Scope: "this process", Since: h.started.UTC().Truncate(time.Second), ClientIP: explain(r, r)}, http.StatusOK
	switch r.Method {
	case http.MethodGet, http.MethodHead:
	case http.MethodPost:
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		if err := h.act(r, p); err != nil {
			p.Error, status = err.Error(), statusOf(err)
		}
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		p.Error, status = "use GET or POST", http.StatusMethodNotAllowed
	}
	now, store := time.Since(h.started), h.limiter.Status()
	p.Policies = h.policyStats(now)
	p.MostRefused, p.Refusals = h.refused.list(now)
	if p.Store = (storeStatus{store.Shared, store.Err == nil, "", store.Keys, store.Evictions}); store.Err != nil {
		p.Store.Error = store.Err.Error()
	}
	respond(w, r, status, p)
}

func (h *handler) act(r *http.Request, p *page) (err error) {
	if err := r.ParseForm(); err != nil {
		return fmt.Errorf("reading the form, which may have %d kB: %w", maxFormBytes>>10, err)
	}
	field := func(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }
	form := &p.Form
	form.Action, form.Key, form.Policy, form.Peer, form.Header = field("action"), r.PostForm.Get("key"), field("policy"), field("peer"), field("header")
	switch form.Action {
	case "lookup", "reset":
		// A key may be pasted with spaces, and logs have an address where the key is its network.
		for _, key := range slices.Compact([]string{form.Key, field("key"), addressKey(r, field("key"))}) {
			if p.Lookup, err = h.lookUp(r.Context(), key, form.Policy, form.Action == "reset"); err != nil || len(p.Lookup.Usage) > 0 {
				break
			}
		}
		return err
	case "resolve":
		pasted, err := pastedRequest(r, form.Peer, form.Header)
		if err == nil {
			p.ClientIP = explain(r, pasted)
		}
		return err
	}
	return errors.New(`send a URL-encoded form whose "action" is "lookup", "reset" or "resolve"`)
}

func statusOf(err error) int {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return http.StatusRequestEntityTooLarge
	}
	if errors.Is(err, ratelimit.ErrUnavailable) {
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"plot": plot}).Parse(pageHTML))

func respond(w http.ResponseWriter, r *http.Request, status int, p *page) {
	var body bytes.Buffer
	var err error
	if r.URL.Query().Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json") {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(p)
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = pageTemplate.Execute(&body, p)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // fails only if the viewer has gone
}
