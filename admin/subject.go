package admin

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/bridge"
	"github.com/ratelimit/ratelimit/internal/clientip"
)

// A subject is the key that a viewer asks about.
type subject struct {
	key    string
	policy string // in lower case; "" means all of them
	// listed is the very check that was refused, if the key comes from a list.
	listed *ratelimit.Check
}

// subjectOf returns the subject that a form names.
func (h *handler) subjectOf(r *http.Request, f form) (*subject, error) {
	policy := strings.ToLower(f.Policy)
	switch {
	case f.Row != "":
		check, err := h.refused.checkOf(f.Row)
		if err != nil {
			return nil, err
		}
		// Such a limit, as that of MaxInFlight, can't be asked about. The key's others can.
		if _, isOther := bridge.OtherLimits(h.limiter)[check.Policy]; isOther {
			return &subject{key: check.Key}, nil
		}
		return &subject{key: check.Key, listed: &check}, nil
	case f.View != "":
		return h.subjectOfView(f.View, f.Action, policy)
	case strings.TrimSpace(f.Key) != "":
		return h.likeliestSubject(r, f.Key, policy), nil
	default:
		return nil, errors.New(`enter a key, such as "203.0.113.7" or "user:42"`)
	}
}

// subjectOfView returns an earlier view's subject. A new look-up keeps only its key.
func (h *handler) subjectOfView(id, action, policy string) (*subject, error) {
	earlier := h.views.requested(id).subject
	if earlier == nil {
		return nil, errViewGone
	}
	if action == actionLookup {
		return &subject{key: earlier.key, policy: policy}, nil
	}
	return earlier, nil
}

// likeliestSubject tries each key that the viewer may have meant, and stops at the first that
// has spent something.
func (h *handler) likeliestSubject(r *http.Request, text, policy string) *subject {
	keys := candidateKeys(resolverOf(r), text)
	for _, key := range keys[:len(keys)-1] {
		s := &subject{key: key, policy: policy}
		found, _ := h.lookUp(r.Context(), s) // The view's own look-up will show any error.
		if found != nil && slices.ContainsFunc(found.Usage, usage.hasSpent) {
			return s
		}
	}
	return &subject{key: keys[len(keys)-1], policy: policy}
}

// candidateKeys returns the keys that text may stand for, the most literal first.
func candidateKeys(resolver *clientip.Resolver, text string) []string {
	// A key may have been pasted with spaces around it.
	trimmed := strings.TrimSpace(text)
	keys := []string{text, trimmed}

	// Logs have a client's exact address, but its key may be a whole network.
	if addr, _ := clientip.Parse(trimmed); addr.IsValid() {
		client := clientip.Client{Addr: addr, Resolver: resolver}
		keys = append(keys, client.Key())
	}
	return slices.Compact(keys)
}
