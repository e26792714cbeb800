package ratelimit_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit"
)

// largestRead is the most that one read may cost. It must not be above the policy's burst.
const largestRead = 32 << 10

// A pacedReader spends a token for each byte. Readers with the same key share the rate.
type pacedReader struct {
	ctx     context.Context
	source  io.Reader
	limiter *ratelimit.PolicyLimiter
	key     string
}

func (r pacedReader) Read(p []byte) (int, error) {
	n, readErr := r.source.Read(p[:min(len(p), largestRead)])
	if n == 0 {
		return 0, readErr // a Cost of 0 would mean 1
	}
	if err := r.limiter.Wait(r.ctx, ratelimit.Check{Key: r.key, Cost: n}); err != nil {
		return n, err
	}
	return n, readErr
}

// A customer's uploads are held to a megabyte a second.
func ExamplePolicyLimiter_Wait_bytes() {
	bandwidth := ratelimit.PerSecond(1_000_000)
	bandwidth.Burst = largestRead
	upload := pacedReader{
		ctx:     context.Background(),
		source:  strings.NewReader(strings.Repeat("x", 100_000)),
		limiter: ratelimit.InMemory(bandwidth),
		key:     "customer-7",
	}

	start := time.Now()
	n, err := io.Copy(io.Discard, upload)
	fmt.Println(n, err)
	fmt.Println("slowed down:", time.Since(start) > 50*time.Millisecond)
	// Output:
	// 100000 <nil>
	// slowed down: true
}
