// Package weaktimer runs background work without keeping its owner alive, so that
// nothing in this module needs closing.
package weaktimer

import (
	"time"
	"weak"
)

// AfterFunc calls f(owner) after d, unless owner has been collected by then.
func AfterFunc[T any](d time.Duration, owner *T, f func(*T)) *time.Timer {
	ref := weak.Make(owner)
	return time.AfterFunc(d, func() {
		if owner := ref.Value(); owner != nil {
			f(owner)
		}
	})
}
