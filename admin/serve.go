package admin

import (
	"errors"
	"net/http"

	"github.com/ratelimit/ratelimit"
)

// ServeHTTP answers with the whole page, even after an error. A browser's POST is the exception:
// it is sent on to a GET, so that reloading and going back repeat nothing.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.admit(w, r) {
		return
	}

	switch {
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
		h.show(w, r, h.views.requested(r.URL.Query().Get("view")))
	case r.Method == http.MethodPost && wantsJSON(r):
		v := h.readView(w, r)
		h.carryOut(r.Context(), v)
		h.show(w, r, v)
	case r.Method == http.MethodPost:
		v := h.readView(w, r)
		h.views.keep(v)
		// http.Redirect would make this absolute, by a path that a proxy or StripPrefix may have cut.
		w.Header().Set("Location", "?view="+v.id+"#"+v.section)
		w.WriteHeader(http.StatusSeeOther)
	default:
		w.Header().Set("Allow", "GET, HEAD, POST")
		h.show(w, r, &view{err: errMethod})
	}
}

var errMethod = errors.New("use GET or POST")

// readView returns the view that a posted form asks for. If the form confirms a change, it
// makes that change.
func (h *handler) readView(w http.ResponseWriter, r *http.Request) *view {
	f, err := readForm(w, r)
	if err != nil {
		// The fields are lost, so the form's address says where the viewer is looking.
		return &view{section: sectionNamed(r.URL.Query().Get("section")), err: err}
	}

	v := &view{form: f.withoutSecrets(resolverOf(r).HeaderName()), section: sectionKey}
	switch f.Action {
	case actionConfirm:
		v = h.views.requested(f.View)
		h.carryOut(r.Context(), v)
	case actionLookup:
		v.subject, v.err = h.subjectOf(r, f)
	case actionReset, actionBlock:
		v.subject, v.err = h.subjectOf(r, f)
		if v.err == nil {
			v.change, v.err = h.propose(r.Context(), v.subject, f)
		}
	case actionResolve:
		v.section = sectionIP
		v.pasted, v.err = explainPasted(resolverOf(r), f.Peer, f.Header)
	default:
		v.section = sectionTop
		v.err = errors.New(`send a URL-encoded form whose "action" is "lookup", "reset", "block" or "resolve"`)
	}
	return v
}

// statusFor returns the HTTP status of a page that shows err.
func statusFor(err error) int {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		return http.StatusOK
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errMethod):
		return http.StatusMethodNotAllowed
	case errors.Is(err, errViewGone):
		return http.StatusNotFound
	case errors.Is(err, ratelimit.ErrUnavailable), errors.Is(err, errChecks):
		return http.StatusServiceUnavailable
	default:
		return http.StatusBadRequest
	}
}
