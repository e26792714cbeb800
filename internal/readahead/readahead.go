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

// A Body is a request's body that is being read into memory. Reading it gives the same bytes and
// error as the original would.
type Body struct {
	original io.ReadCloser
	done     chan struct{} // closed once the fields below are set
	ahead    bytes.Buffer
	err      error // that ended the reading ahead, unless that was the end of the body
}

// Start begins to read r's body, and returns what must take its place. It returns nil if there is
// no need, if the body may be long, or if the client waits to be told to send it.
func Start(r *http.Request) *Body {
	isShort := 0 < r.ContentLength && r.ContentLength <= longestBody
	if r.ProtoMajor != 1 || r.Body == nil || !isShort || r.Header.Get("Expect") != "" {
		return nil
	}
	b := &Body{original: r.Body, done: make(chan struct{})}
	// A slow client must not hold up those behind it in line.
	go func() {
		defer close(b.done)
		// An outer layer may have put in a body that is longer than the header says.
		_, b.err = b.ahead.ReadFrom(io.LimitReader(b.original, longestBody))
	}()
	return b
}

// Wait blocks until the reading ahead has ended. A handler must not return before that.
func (b *Body) Wait() { <-b.done }

func (b *Body) Read(p []byte) (int, error) {
	b.Wait()
	switch {
	case b.ahead.Len() > 0:
		return b.ahead.Read(p)
	case b.err != nil:
		return 0, b.err
	default:
		return b.original.Read(p)
	}
}

// Close implements io.Closer.
func (b *Body) Close() error {
	b.Wait()
	return b.original.Close()
}
