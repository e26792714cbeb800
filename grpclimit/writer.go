package grpclimit

import (
	"maps"
	"net/http"
	"sync"
)

// maxBody is how much of an answer's body is kept. It may become the status message, and
// many clients accept only 8 KB of trailers, in which a byte can take three.
const maxBody = 1024

// A responseWriter keeps what the middleware writes. It is safe for concurrent use.
type responseWriter struct {
	mu     sync.Mutex
	header http.Header // nil until it is asked for
	taken  http.Header // what header was when the handler started; it is never written again
	answer answer
}

// Header implements http.ResponseWriter.
func (w *responseWriter) Header() http.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.header == nil {
		w.header = make(http.Header)
		maps.Copy(w.header, w.taken)
	}
	return w.header
}

// WriteHeader implements http.ResponseWriter.
func (w *responseWriter) WriteHeader(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setStatus(status)
}

// Write implements http.ResponseWriter.
func (w *responseWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.setStatus(http.StatusOK)
	if w.answer.isText() {
		room := maxBody - len(w.answer.text)
		w.answer.text += string(b[:min(room, len(b))])
	}
	return len(b), nil
}

// setStatus keeps the first status that is final, and the headers that go with it.
func (w *responseWriter) setStatus(status int) {
	if w.answer.status == 0 && status >= http.StatusOK {
		w.answer.status = status
		w.answer.header = w.header
	}
}

// written returns the middleware's answer.
func (w *responseWriter) written() answer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.answer
}

// takeHeader returns the headers for a handler that was given innermost as its writer.
// From now on the middleware gets a copy, which it can change while the handler runs.
func (w *responseWriter) takeHeader(innermost http.ResponseWriter) http.Header {
	header := w.Header()
	if innermost != w {
		// Some writers, such as http.TimeoutHandler's, keep headers of their own.
		maps.Copy(header, innermost.Header())
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.taken = header
	w.header = nil
	return header
}
