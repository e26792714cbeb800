package redisstore

import (
	"errors"
	"sync/atomic"
)

// A payload is a run's input, as an argument of its command. go-redis asks for the bytes
// only as it writes the command to a connection. That tells a command which may have run
// from one that never left, whatever the error.
type payload struct {
	trip    *trip
	run     *run
	written atomic.Bool
}

var errCalledOff = errors.New("the command was called off")

// MarshalBinary implements encoding.BinaryMarshaler. After an error, go-redis drops the
// connection with the command unfinished.
func (p *payload) MarshalBinary() ([]byte, error) {
	if !p.trip.markWritten() {
		return nil, errCalledOff
	}
	// The route may have changed while the command waited for a connection.
	if err := p.trip.server.check(p.run); err != nil {
		return nil, err
	}
	p.written.Store(true)
	return p.run.input, nil
}

// String is what the client's hooks show of the payload.
func (*payload) String() string { return "<calls>" }
