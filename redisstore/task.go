package redisstore

import "time"

// A task is a function that runs in the background, and can be waited for.
type task struct {
	done chan struct{}
	err  error
}

func inBackground(f func() error) *task {
	t := &task{done: make(chan struct{})}
	go func() {
		defer close(t.done)
		t.err = f()
	}()
	return t
}

// wait returns the function's result.
func (t *task) wait() error {
	<-t.done
	return t.err
}

// endsWithin waits for the task, but for no longer than limit.
func (t *task) endsWithin(limit time.Duration) bool { return closesWithin(t.done, limit) }

func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-done:
		return true
	case <-timer.C:
		return false
	}
}
