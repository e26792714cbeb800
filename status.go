package ratelimit

// A Status is the condition of a limiter's store, as this process sees it.
type Status struct {
	// Shared is false if the store is a [MemoryStore].
	Shared bool
	// Err is why a shared store is being left alone, or nil while it is in use.
	Err error
	// Keys and Evictions are those of the MemoryStore. Beside a shared store, that
	// is the one that decides during outages.
	Keys      int
	Evictions uint64
}

// Status returns the condition of the store, without contacting it.
func (l *PolicyLimiter) Status() Status {
	status := Status{Shared: l.shared != nil, Keys: l.memory.Size(), Evictions: l.memory.Evictions()}
	if status.Shared {
		if outage := l.shared.outage.Load(); outage != nil {
			status.Err = *outage
		}
	}
	return status
}
