// Package readahead lets a server notice that the client of a waiting request has hung up.
//
// Over HTTP/1, net/http watches a connection only once the request's body has been read. Until
// then, the request's context stays live whatever the client does.
package readahead

import (
	"bytes"
	"io"
	"net/http"
)

// longestBody is also the most that net/http reads of a body that a handler has ignored.
const longestBody = 256 << 10

// A Reading is a request's body that is being read into memory.
type Reading struct {
	original io.ReadCloser
	done     chan struct{} // closed once the fields below are set

	ahead    bytes.Buffer
	err      error // that ended the reading ahead, unless that was the end of the body
	panicked any
}

// Start begins to read r's body. It returns nil if there is no need, if the body may be long, or
// if the client waits to be told to send it.
//
// Until Finish has returned, nothing may use the body or the ResponseWriter. The body of
// http.MaxBytesReader, for one, sets a header.
func Start(r *http.Request) *Reading {
	isShort := 0 < r.ContentLength && r.ContentLength <= longestBody
	if r.ProtoMajor != 1 || r.Body == nil || !isShort || r.Header.Get("Expect") != "" {
		return nil
	}
	reading := &Reading{original: r.Body, done: make(chan struct{})}
	go reading.run() // A slow client must not hold up those behind it in line.
	return reading
}

func (r *Reading) run() {
	defer close(r.done)
	// net/http recovers only on the request's own goroutine.
	defer func() { r.panicked = recover() }()
	// An outer layer may have put in a body that is longer than the header says.
	_, r.err = r.ahead.ReadFrom(io.LimitReader(r.original, longestBody))
}

// Finish waits for the reading to end. It returns a body that gives the same bytes and error as the
// original would have.
func (r *Reading) Finish() io.ReadCloser {
	<-r.done
	if r.panicked != nil {
		panic(r.panicked)
	}
	return replay{r}
}

type replay struct{ *Reading }

func (r replay) Read(p []byte) (int, error) {
	switch {
	case r.ahead.Len() > 0:
		return r.ahead.Read(p)
	case r.err != nil:
		return 0, r.err
	default:
		return r.original.Read(p)
	}
}

func (r replay) Close() error { return r.original.Close() }
