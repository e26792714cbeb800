// Package recorder learns which status a handler sent.
package recorder

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
)

// A Writer is a ResponseWriter that notes the final status. It passes on every
// optional method of net/http's writers, since handlers look for them by type assertion.
type Writer struct {
	http.ResponseWriter
	ctx        context.Context // the request's
	status     int
	clientGone bool // when the status was written
	hijacked   bool
}

// New returns a Writer for the response to a request with this context.
func New(ctx context.Context, w http.ResponseWriter) *Writer {
	return &Writer{ResponseWriter: w, ctx: ctx}
}

// ClientHasGone reports whether a request's client has disconnected. A deadline of the
// server's own also ends the context, but with another error.
func ClientHasGone(ctx context.Context) bool { return errors.Is(ctx.Err(), context.Canceled) }

// FinalStatus returns the status that the handler wrote, and whether that went to a client
// who was still there. Call it after the handler has returned. If the handler took over
// the connection, nothing is known to have been delivered.
func (w *Writer) FinalStatus() (status int, delivered bool) {
	// Under gin, handlers write past this Writer. Taking that for a 200 would refund
	// every failed login.
	if inner, ok := w.ResponseWriter.(interface{ Status() int }); ok {
		w.record(inner.Status())
	}
	w.record(http.StatusOK) // This is what net/http sends if the handler wrote nothing.
	return w.status, !w.hijacked && !w.clientGone
}

// record notes a status that is about to be written.
func (w *Writer) record(status int) {
	if w.status == 0 {
		w.recordAsOf(status, ClientHasGone(w.ctx))
	}
}

// recordAsOf keeps the first status that is final. A 1xx isn't, apart from 101.
func (w *Writer) recordAsOf(status int, clientGone bool) {
	final := status >= http.StatusOK || status == http.StatusSwitchingProtocols
	if final && w.status == 0 {
		w.status = status
		w.clientGone = clientGone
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
	goneBefore := ClientHasGone(w.ctx) // The client may have read it all by the end.
	if fast, ok := w.ResponseWriter.(io.ReaderFrom); ok {
		n, err = fast.ReadFrom(source)
	} else {
		n, err = io.Copy(w.ResponseWriter, source)
	}
	// While nothing has been sent, the handler can still choose a status.
	if n > 0 {
		w.recordAsOf(http.StatusOK, goneBefore)
	}
	return n, err
}

// Flush implements http.Flusher.
func (w *Writer) Flush() { _ = w.FlushError() }

// FlushError is what http.ResponseController looks for.
func (w *Writer) FlushError() error {
	goneBefore := ClientHasGone(w.ctx)
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if err == nil {
		w.recordAsOf(http.StatusOK, goneBefore)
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
