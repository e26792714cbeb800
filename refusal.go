package ratelimit

import (
	"fmt"
	"net/http"
	"sync"
)

const problemJSON = "application/problem+json"

// Refuse writes the default refusal: a 429 with Retry-After and a problem+json
// body that names the policy. It is for handlers that call Allow themselves. If a
// middleware has set limit headers, they are changed to describe d.
func Refuse(w http.ResponseWriter, _ *http.Request, d Decision) {
	header := w.Header()
	families := familiesIn(header)
	d.Allowed = false
	var h headerWriter
	h.open(header, families, &d, nil)
	h.describe(families, &d, 0)
	h.refuse(w, &d)
}

func (h *headerWriter) setRetryAfter(d *Decision) {
	if !d.Oversized {
		h.setInt("Retry-After", max(1, seconds(d.RetryAfter))) // some clients retry at once on 0
	}
}

var bodyBuffers = sync.Pool{New: func() any { return new([320]byte) }}

func (h *headerWriter) refuse(w http.ResponseWriter, d *Decision) {
	h.setRetryAfter(d)
	h.set("Content-Type", problemJSON)
	w.WriteHeader(http.StatusTooManyRequests)

	buffer := bodyBuffers.Get().(*[320]byte)
	body := append(buffer[:0], `{"type":"https://iana.org/assignments/http-problem-types#quota-exceeded",`+
		`"title":"Too Many Requests","status":429,"violated-policies":[`...)
	_, _ = w.Write(append(appendQuotedName(body, d.Policy), "]}\n"...)) // fails only if the client has gone
	bodyBuffers.Put(buffer)
}

// writeProblem answers with a status and nothing about its cause.
func writeProblem(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", problemJSON)
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "{\"title\":%q,\"status\":%d}\n", http.StatusText(status), status)
}
