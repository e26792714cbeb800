//go:build unix

package testserver

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A Relay passes connections on to a server, and can lose what comes back.
type Relay struct {
	Addr string
	// DropReply, if set, is asked about each piece of a reply. If it returns true,
	// the piece is lost and the connection closed.
	DropReply atomic.Pointer[func(reply []byte) bool]
	// Frozen is write-locked to hold all replies back.
	Frozen sync.RWMutex
}

// NewRelay listens on loopback until the test ends.
func NewRelay(t T, server string) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	r := &Relay{Addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, server)
		}
	}()
	return r
}

func (r *Relay) serve(client net.Conn, addr string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if drop := r.DropReply.Load(); err != nil || drop != nil && (*drop)(buffer[:n]) {
			return
		}
		r.Frozen.RLock()
		_, _ = client.Write(buffer[:n]) // if the client has gone, the copy above ends this
		r.Frozen.RUnlock()
	}
}
