package ratelimit

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// A statusRecorder notes the final status. It passes on every optional method of
// net/http's writers, for the handlers that look for them by type assertion.
type statusRecorder struct {
	http.ResponseWriter
	status   int
	hijacked bool
}

func (w *statusRecorder) record(status int) {
	if w.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		w.status = status
	}
}

func (w *statusRecorder) WriteHeader(status int) {
	w.record(status)
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusRecorder) Write(b []byte) (int, error) {
	w.record(http.StatusOK)
	return w.ResponseWriter.Write(b)
}

func (w *statusRecorder) WriteString(s string) (int, error) {
	w.record(http.StatusOK)
	return io.WriteString(w.ResponseWriter, s)
}

func (w *statusRecorder) ReadFrom(source io.Reader) (n int64, err error) {
	if fast, ok := w.ResponseWriter.(io.ReaderFrom); ok {
		n, err = fast.ReadFrom(source)
	} else {
		n, err = io.Copy(w.ResponseWriter, source)
	}
	if n > 0 { // with nothing sent, the handler can still choose a status
		w.record(http.StatusOK)
	}
	return n, err
}

func (w *statusRecorder) Flush() { _ = w.FlushError() }

func (w *statusRecorder) FlushError() error {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if err == nil {
		w.record(http.StatusOK)
	}
	return err
}

func (w *statusRecorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.hijacked = w.hijacked || err == nil
	return conn, buffer, err
}

func (w *statusRecorder) Push(target string, opts *http.PushOptions) error {
	if pusher, ok := w.ResponseWriter.(http.Pusher); ok {
		return pusher.Push(target, opts)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated, but gin asserts it in order to stream.
func (w *statusRecorder) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}

func (w *statusRecorder) Unwrap() http.ResponseWriter { return w.ResponseWriter }
