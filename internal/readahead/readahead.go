// Package readahead reads the body of a waiting request into memory.
//
// Over HTTP/1, net/http watches a connection only once the request's body has been read. Until
// then, the request's context stays live whatever the client does.
//
// Over HTTP/2, all the bodies of a connection share one window. Those that wait unread fill it, and
// the requests that are being served can then never get theirs.
package readahead

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// longestBody is also what net/http allows a request's headers, or an HTTP/2 stream, by default.
	longestBody = 1 << 20
	chunkSize   = 4 << 10
)

// A Reading is a request's body that is being read into memory.
type Reading struct {
	// Blocking ends if the body proves too long to hold, and would stall its connection.
	Blocking context.Context
	block    func()

	original io.ReadCloser
	// isStream is set for a body that may end only after the handler has answered some of it.
	isStream bool
	stopped  atomic.Bool

	mu    sync.Mutex
	ahead bytes.Buffer

	done     chan struct{} // closed once the fields below are set
	err      error         // that ended the reading ahead, if one did
	panicked any
}

// Start begins to read r's body. It returns nil if that would do no good.
//
// Until Finish has returned, nothing may use the body or the ResponseWriter. Over HTTP/1, the body
// of http.MaxBytesReader sets a header.
func Start(r *http.Request) *Reading {
	if !isWorthReading(r) {
		return nil
	}
	reading := &Reading{original: r.Body, isStream: r.ContentLength < 0, done: make(chan struct{})}
	reading.Blocking, reading.block = context.WithCancel(context.Background())
	if r.ProtoMajor == 1 {
		reading.block = func() {} // The connection has no other request to stall.
	}

	if r.ContentLength > longestBody {
		reading.block()
		close(reading.done)
		return reading
	}
	go reading.run() // A slow client must not hold up those behind it in line.
	return reading
}

func isWorthReading(r *http.Request) bool {
	switch {
	case r.Body == nil || r.ContentLength == 0:
		return false
	case r.Header.Get("Expect") != "":
		return false // The client waits to be told to send it.
	case r.ProtoMajor == 1:
		// A handler that takes over the connection expects to find the body there.
		mayBeHijacked := r.Header.Get("Upgrade") != "" || r.Method == http.MethodConnect
		return 0 < r.ContentLength && r.ContentLength <= longestBody && !mayBeHijacked
	default:
		return true
	}
}

func (r *Reading) run() {
	defer close(r.done)
	// net/http recovers only on the request's own goroutine.
	defer func() { r.panicked = recover() }()

	chunk := make([]byte, chunkSize)
	for total := 0; r.err == nil && !r.stopped.Load(); {
		// An outer layer may have put in a body that is longer than the header says.
		if total > longestBody {
			r.block()
			return
		}
		var n int
		n, r.err = r.original.Read(chunk)
		total += n
		r.keep(chunk[:n])
	}
}

func (r *Reading) keep(chunk []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ahead.Write(chunk)
}

// WouldWait reports whether Finish would have to wait for the client.
func (r *Reading) WouldWait() bool {
	select {
	case <-r.done:
		return false
	default:
		return !r.isStream
	}
}

// Finish returns a body that gives the same bytes and error as the original would have. It first
// waits for the whole of a body whose length is known.
func (r *Reading) Finish() io.ReadCloser {
	if r.isStream {
		r.stopped.Store(true)
	} else {
		r.wait()
	}
	return replay{r}
}

func (r *Reading) wait() {
	<-r.done
	if r.panicked != nil {
		panic(r.panicked)
	}
}

type replay struct{ *Reading }

func (r replay) Read(p []byte) (int, error) {
	if !r.hasKept() {
		r.wait() // A stream's last read ahead may still be under way.
	}
	switch {
	case r.hasKept():
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.ahead.Read(p)
	case r.err != nil:
		return 0, r.err
	default:
		return r.original.Read(p)
	}
}

func (r replay) hasKept() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ahead.Len() > 0
}

func (r replay) Close() error { return r.original.Close() }
