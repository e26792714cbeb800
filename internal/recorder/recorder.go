// Package recorder learns which status a handler sent.
package recorder

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// A Writer is a ResponseWriter that notes the final status. It passes on every
// optional method of net/http's writers, since handlers look for them by type assertion.
type Writer struct {
	http.ResponseWriter
	status   int
	hijacked bool
}

// FinalStatus returns what the client was sent. Call it after the handler has returned.
// If the handler took over the connection, the status isn't known.
func (w *Writer) FinalStatus() (status int, known bool) {
	// Under gin, handlers write past this Writer. Taking that for a 200 would refund
	// every failed login.
	if inner, ok := w.ResponseWriter.(interface{ Status() int }); ok {
		w.record(inner.Status())
	}
	w.record(http.StatusOK) // This is what net/http sends if the handler wrote nothing.
	return w.status, !w.hijacked
}

// record keeps the first status that is final. A 1xx isn't, apart from 101.
func (w *Writer) record(status int) {
	final := status >= http.StatusOK || status == http.StatusSwitchingProtocols
	if final && w.status == 0 {
		w.status = status
	}
}

// WriteHeader implements http.ResponseWriter.
func (w *Writer) WriteHeader(status int) {
	w.record(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *Writer) Write(b []byte) (int, error) {
	w.record(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

// WriteString implements io.StringWriter.
func (w *Writer) WriteString(s string) (int, error) {
	w.record(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

// ReadFrom implements io.ReaderFrom.
func (w *Writer) ReadFrom(source io.Reader) (n int64, err error) {
	if fast, ok := w.ResponseWriter.(io.ReaderFrom); ok {
		n, err = fast.ReadFrom(source)
	} else {
		n, err = io.Copy(w.ResponseWriter, source)
	}
	// While nothing has been sent, the handler can still choose a status.
	if n > 0 {
		w.record(http.StatusOK)
	}
	return n, err
}

// Flush implements http.Flusher.
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError is what http.ResponseController looks for.
func (w *Writer) FlushError() error {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if err == nil {
		w.record(http.StatusOK)
	}
	return err
}

// Hijack implements http.Hijacker.
func (w *Writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.hijacked = true
	}
	return conn, buffer, err
}

// Push implements http.Pusher.
func (w *Writer) Push(target string, opts *http.PushOptions) error {
	if pusher, ok := w.ResponseWriter.(http.Pusher); ok {
		return pusher.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but gin asserts it in order to stream.
func (w *Writer) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

// Unwrap lets http.ResponseController reach the deadlines of the real writer.
func (w *Writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
