package breaker

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyTheLatestKeysAreProbed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var probed []string
		b := New(errors.New("unavailable"), func(key string) bool {
			mu.Lock()
			defer mu.Unlock()
			probed = append(probed, key)
			return true
		})

		var failed []string
		for i := range 1000 {
			key := strconv.Itoa(1000 + i)
			failed = append(failed, key)
			b.Begin().Failed(errors.New("down"), []string{key, key})
		}
		time.Sleep(time.Second)

		mu.Lock()
		defer mu.Unlock()
		slices.Sort(probed)
		if want := failed[len(failed)-64:]; !slices.Equal(probed, want) {
			t.Errorf("probed %v, want %v", probed, want)
		}
		if err := b.Outage(); err != nil {
			t.Errorf("still open: %v", err)
		}
	})
}
