package admin

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

// A page is all that a response shows. It is both the JSON document and the data for page.html.
type page struct {
	Scope       string        `json:"scope"` // whose requests the counts cover
	Since       time.Time     `json:"since"`
	Error       string        `json:"error,omitempty"`
	Lookup      *lookup       `json:"lookup,omitempty"`
	Store       storeStatus   `json:"store"`
	Policies    []policyStats `json:"policies"`
	MostRefused []refusedKey  `json:"most_refused"`
	Refusals    int64         `json:"recent_refusals"` // of all keys, over the same time as MostRefused
	ClientIP    resolution    `json:"client_ip"`
	Form        form          `json:"-"`
}

// A storeStatus is a ratelimit.Status as the page shows it.
type storeStatus struct {
	Shared    bool   `json:"shared"`
	Healthy   bool   `json:"healthy"`
	Error     string `json:"error,omitempty"`
	Keys      int    `json:"keys_in_memory"`
	Evictions uint64 `json:"evictions"`
}

func newStoreStatus(status ratelimit.Status) storeStatus {
	shown := storeStatus{
		Shared:    status.Shared,
		Healthy:   status.Err == nil,
		Keys:      status.Keys,
		Evictions: status.Evictions,
	}
	if status.Err != nil {
		shown.Error = status.Err.Error()
	}
	return shown
}

//go:embed page.html
var pageHTML string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{"plot": plot}).Parse(pageHTML))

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
