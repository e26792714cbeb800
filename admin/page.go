package admin

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/redact"
)

// pingTimeout keeps the page quick while the store is frozen.
const pingTimeout = 500 * time.Millisecond

// A page is all that a response shows. It is both the JSON document and the data for page.html.
type page struct {
	Scope  string       `json:"scope"` // whose requests the counts cover
	Since  time.Time    `json:"since"`
	AsOf   time.Time    `json:"as_of"`
	Error  string       `json:"error,omitempty"`
	Change *shownChange `json:"change,omitempty"`
	Lookup *lookup      `json:"lookup,omitempty"`
	Store  storeStatus  `json:"store"`

	Policies        []policyStats `json:"policies"`
	OmittedPolicies int           `json:"omitted_policies,omitempty"`
	Waiting         int           `json:"waiting"`

	Lists       []refusedList `json:"refusals_by_policy"`
	MostRefused []refusedKey  `json:"most_refused"`    // the keys of all the lists
	Refusals    int64         `json:"recent_refusals"` // of all keys, dry runs aside

	ClientIP *resolution `json:"client_ip"`

	View    string `json:"-"`
	Section string `json:"-"` // in which Error is shown
	Form    form   `json:"-"`
}

// show answers with the page as it is now, and with what a view asks for.
func (h *handler) show(w http.ResponseWriter, r *http.Request, v *view) {
	p := &page{
		Scope:    "this process",
		Since:    h.started.UTC().Truncate(time.Second),
		AsOf:     time.Now().UTC().Truncate(time.Second),
		Store:    h.storeStatus(r.Context()),
		ClientIP: cmp.Or(v.pasted, explainClientIP(resolverOf(r), r)),
		View:     v.id,
		Section:  cmp.Or(v.section, sectionTop),
		Form:     v.form,
	}
	err := h.addKey(r.Context(), p, v)
	h.addCounts(p)
	writePage(w, r, statusFor(err), p)
}

// addKey adds the view's change and look-up, and its first error.
func (h *handler) addKey(ctx context.Context, p *page, v *view) error {
	var changeErr, lookUpErr error
	var keys []string
	if v.change != nil {
		p.Change, changeErr = v.change.shown()
	}
	if v.subject != nil {
		p.Lookup, lookUpErr = h.lookUp(ctx, v.subject)
		keys = append(keys, v.subject.key)
	}

	err := cmp.Or(v.err, changeErr, lookUpErr)
	if err != nil {
		p.Error = shortened(redact.Error(err, slices.DeleteFunc(keys, func(key string) bool { return !mayBeSecret(key) })))
	}
	return err
}

func (h *handler) addCounts(p *page) {
	uptime := time.Since(h.started)
	p.Policies, p.OmittedPolicies = h.policyStats(uptime)
	p.Waiting = h.limiter.Status().Waiting
	p.Lists = h.refused.shown(uptime)
	p.MostRefused = []refusedKey{} // In JSON, nil would be null instead of an empty list.
	for _, list := range p.Lists {
		p.MostRefused = append(p.MostRefused, list.Keys...)
		if !list.DryRun {
			p.Refusals += list.Total
		}
	}
}

// A storeStatus is the store's condition as the page shows it.
type storeStatus struct {
	Shared    bool    `json:"shared"`
	Healthy   bool    `json:"healthy"`
	Error     string  `json:"error,omitempty"`
	Keys      int     `json:"keys_in_memory"`
	Evictions uint64  `json:"evictions"`
	Backlog   backlog `json:"backlog"`
}

type backlog struct {
	Keys    int    `json:"keys"`
	Tokens  int64  `json:"tokens"`
	Dropped uint64 `json:"dropped_tokens"`
}

// storeStatus asks the store, since a limiter that has no traffic doesn't know that it is down.
func (h *handler) storeStatus(ctx context.Context) storeStatus {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	pingErr := h.limiter.Ping(ctx)

	status := h.limiter.Status()
	err := cmp.Or(status.Err, pingErr)
	shown := storeStatus{
		Shared:    status.Shared,
		Healthy:   err == nil,
		Keys:      status.Keys,
		Evictions: status.Evictions,
		Backlog:   backlog(status.Backlog),
	}
	if err != nil {
		shown.Error = shortened(err.Error())
	}
	return shown
}

// shortened bounds the text of an error.
func shortened(text string) string {
	const longest = 1000
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"plot": plot, "clock": clock}).Parse(pageHTML))

func clock(t time.Time) string { return t.Format("2006-01-02 15:04:05 UTC") }

// contentSecurityPolicy forbids scripts and outside assets, because the page shows
// clients' text. It forbids framing too, so that no site can trick a click on Reset.
const contentSecurityPolicy = "default-src 'none'; style-src 'unsafe-inline'; " +
	"form-action 'self'; frame-ancestors 'none'"

// writePage sends p in the format that r asks for.
func writePage(w http.ResponseWriter, r *http.Request, status int, p *page) {
	// The body is buffered so that a failure to render it can still be a 500.
	var body bytes.Buffer
	var err error
	if wantsJSON(r) {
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
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // This fails only if the viewer has gone.
}

func wantsJSON(r *http.Request) bool {
	return r.URL.Query().Get("format") == "json" || strings.Contains(r.Header.Get("Accept"), "application/json")
}
