// Package testlog keeps what is logged during a test.
package testlog

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
)

// A Buffer is the text of a log. Its zero value is ready, and it is safe for concurrent use.
type Buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

// Logger returns a logger that writes to b.
func (b *Buffer) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// Lines returns how many lines have been logged.
func (b *Buffer) Lines() int { return strings.Count(b.String(), "\n") }

// Has reports whether some text has been logged.
func (b *Buffer) Has(text string) bool { return strings.Contains(b.String(), text) }
