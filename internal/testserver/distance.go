//go:build unix

package testserver

import (
	"net"
	"syscall"
	"time"
)

// FarAway returns a loopback address from which a server is a round trip away, as it
// would be across a network.
func FarAway(t T, server string, roundTrip time.Duration) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })

	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go connectFarAway(client, server, roundTrip)
		}
	}()
	return listener.Addr().String()
}

func connectFarAway(client net.Conn, serverAddr string, roundTrip time.Duration) {
	time.Sleep(roundTrip) // TCP's handshake
	server, err := net.Dial("tcp", serverAddr)
	if err != nil {
		_ = client.Close()
		return
	}
	go copyDelayed(server, client, roundTrip/2)
	copyDelayed(client, server, roundTrip/2)
}

// A packet is some bytes on their way.
type packet struct {
	data    []byte
	arrival time.Time
}

// copyDelayed delivers each piece that it reads after the delay. When there are no more,
// it closes the destination.
func copyDelayed(to, from net.Conn, delay time.Duration) {
	const maxUnderWay = 1024
	underWay := make(chan packet, maxUnderWay)
	go func() {
		for p := range underWay {
			sleepUntil(p.arrival)
			_, _ = to.Write(p.data) // If that side has gone, the other direction ends the connection.
		}
		_ = to.Close()
	}()

	defer close(underWay)
	for {
		buffer := make([]byte, 8<<10)
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		underWay <- packet{data: buffer[:n], arrival: time.Now().Add(delay)}
	}
}

// sleepUntil has the kernel time the sleep. An idle Go process rounds its own timers up to
// whole milliseconds, which would more than double a round trip of one.
func sleepUntil(end time.Time) {
	for left := time.Until(end); left > 0; left = time.Until(end) {
		timeout := syscall.NsecToTimeval(int64(left))
		syscall.Select(0, nil, nil, nil, &timeout) //nolint:errcheck // If it is interrupted, the loop goes on.
	}
}
