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
	actionBlock   = "block"
	actionConfirm = "confirm"
	actionResolve = "resolve"
)

// A form is what the viewer posted. The page shows it again in its fields.
type form struct {
	Action string

	// One of these names a key. The last two stand in for one that may be a secret.
	Key  string
	Row  string // the ID of a listed key
	View string // the ID of an earlier view

	Policy string // "" means all of them
	Limit  string // the ID of one row of a look-up
	For    string // how long to block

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
	trimmed := func(name string) string { return strings.TrimSpace(r.PostForm.Get(name)) }
	return form{
		Action: trimmed("action"),
		Key:    r.PostForm.Get("key"), // Spaces may be part of a key.
		Row:    trimmed("row"),
		View:   trimmed("view"),
		Policy: trimmed("policy"),
		Limit:  trimmed("limit"),
		For:    trimmed("for"),
		Peer:   trimmed("peer"),
		Header: r.PostForm.Get("header"),
	}, nil
}

// withoutSecrets returns the form as the page may show it again, to anyone who has its link.
func (f form) withoutSecrets(headerName string) form {
	if mayBeSecret(strings.TrimSpace(f.Key)) {
		f.Key = ""
	}
	values, _ := splitPaste(f.Header, headerName)
	f.Header = strings.Join(values, "\n")
	return f
}
