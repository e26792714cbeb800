//go:build unix

package testserver

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// A Relay passes connections on to a server, and can lose or change what comes back.
type Relay struct {
	Addr string
	// DropReply, if set, is asked about each piece of a reply. If it returns true,
	// the piece is lost and the connection closed.
	DropReply atomic.Pointer[func(reply []byte) bool]
	// EditReply, if set, returns what to pass on in place of each piece of a reply.
	EditReply atomic.Pointer[func(reply []byte) []byte]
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
	go r.accept(listener, server)
	return r
}

func (r *Relay) accept(listener net.Listener, serverAddr string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go r.serve(client, serverAddr)
	}
}

func (r *Relay) serve(client net.Conn, serverAddr string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", serverAddr)
	if err != nil {
		return
	}

	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	r.copyReplies(client, server)
}

// copyReplies returns when the connection to the server ends or a reply is dropped.
func (r *Relay) copyReplies(client, server net.Conn) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		reply := buffer[:n]
		if r.drops(reply) {
			return
		}
		if edit := r.EditReply.Load(); edit != nil {
			reply = (*edit)(reply)
		}

		// If the client has gone, serve closes the server's connection and the next Read fails.
		r.Frozen.RLock()
		_, _ = client.Write(reply)
		r.Frozen.RUnlock()
	}
}

func (r *Relay) drops(reply []byte) bool {
	drop := r.DropReply.Load()
	return drop != nil && (*drop)(reply)
}
