package pgstore

import (
	"context"
	"time"

	"github.com/ratelimit/ratelimit/driver"
)

// timing is the store's time limits, which all follow from its timeout.
type timing struct {
	// A statement waits for other transactions for lockWait, during which calls for other
	// keys wait too. One that should not wait at all gives up after briefWait.
	lockWait  time.Duration
	briefWait time.Duration

	// poolWait is how long a batch queues behind the application for a connection. It ends
	// before the batcher would take it for a silent server.
	poolWait time.Duration

	// A batch starts its transaction again for up to restarts. After that each call joins
	// later batches, until it is as old as retries. Its caller is answered by answer.
	restarts time.Duration
	retries  time.Duration
	answer   time.Duration

	// The server frees the rows of a process that has been silent for idle. A transaction
	// that took slowRead to read them may have been ended so, and sends no commit.
	slowRead time.Duration
	idle     time.Duration

	// A batch outlives its callers, so that a connection is made and prepared however long
	// they wait. It ends before the batcher gives it up, after twenty timeouts, because only
	// the store knows whether a commit was sent.
	connect time.Duration
	batch   time.Duration
}

func newTiming(timeout time.Duration) timing {
	return timing{
		lockWait:  timeout / 2,
		briefWait: timeout / 20,
		poolWait:  timeout * 3 / 4,
		restarts:  timeout,
		retries:   3 * timeout,
		answer:    4 * timeout,
		slowRead:  8 * timeout,
		idle:      10 * timeout,
		connect:   8 * timeout,
		batch:     18 * timeout,
	}
}

// roundTrip runs one exchange with the server, and tells the batcher of the reply. The
// server may spend lockWait of it waiting for a lock, so that much doesn't count as silence.
func (t *timing) roundTrip(ctx context.Context, exchange func() error) error {
	lockWaitEnds := time.AfterFunc(t.lockWait, func() { driver.Replied(ctx) })
	defer lockWaitEnds.Stop()

	err := exchange()
	driver.Replied(ctx)
	return err
}

// excuseSilenceUntil waits for done, and keeps that time from counting as the server's
// silence. It stops early unless the server has lately answered.
func (s *Store) excuseSilenceUntil(ctx context.Context, done <-chan struct{}) {
	for ctx.Err() == nil && s.answeredLately() {
		driver.Replied(ctx)
		select {
		case <-done:
			driver.Replied(ctx)
			return
		case <-time.After(s.timing.lockWait):
		}
	}
}

func (s *Store) answeredLately() bool {
	answeredAt := s.answeredAt.Load()
	return answeredAt != nil && time.Since(*answeredAt) < s.timing.connect
}
