package admin

import (
	"fmt"
	"net/http"
	"strings"
)

const (
	maxFormKB    = 256
	maxFormBytes = maxFormKB * 1024
)

// The values of a form's "action" field.
const (
	actionLookup  = "lookup"
	actionReset   = "reset"
	actionResolve = "resolve"
)

// A form is what the viewer posted. The page shows it again in its fields.
type form struct {
	Action string

	// These are for actionLookup and actionReset.
	Key    string
	Policy string // "" means all of them

	// These are for actionResolve.
	Peer   string
	Header string
}

// readForm reads the form in the body of r. It takes no fields from the URL.
func readForm(w http.ResponseWriter, r *http.Request) (form, error) {
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		return form{}, fmt.Errorf("reading the form, which may have %d kB: %w", maxFormKB, err)
	}
	return form{
		Action: strings.TrimSpace(r.PostForm.Get("action")),
		Key:    r.PostForm.Get("key"), // Spaces may be part of a key.
		Policy: strings.TrimSpace(r.PostForm.Get("policy")),
		Peer:   strings.TrimSpace(r.PostForm.Get("peer")),
		Header: strings.TrimSpace(r.PostForm.Get("header")),
	}, nil
}

// AboutKey reports whether this is the form of the page's "One key" section.
func (f form) AboutKey() bool {
	return f.Action == actionLookup || f.Action == actionReset
}

// AboutClientIP reports whether this is the form of the page's "Client IP" section.
func (f form) AboutClientIP() bool {
	return f.Action == actionResolve
}
