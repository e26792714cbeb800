// Package testlog lets a test wait for a line that is logged in the background.
package testlog

import (
	"log/slog"
	"strings"
	"testing"
	"time"
)

// A Log keeps the first lines that its Logger is given.
type Log struct {
	Logger *slog.Logger
	lines  chan string
}

// New returns an empty Log.
func New() *Log {
	l := &Log{lines: make(chan string, 100)}
	l.Logger = slog.New(slog.NewTextHandler(l, nil))
	return l
}

func (l *Log) Write(line []byte) (int, error) {
	select {
	case l.lines <- string(line):
	default:
	}
	return len(line), nil
}

// Await fails the test unless a line that has the text comes within 20 seconds.
func (l *Log) Await(t testing.TB, text string) {
	t.Helper()
	timeout := time.After(20 * time.Second)
	for {
		select {
		case line := <-l.lines:
			if strings.Contains(line, text) {
				return
			}
		case <-timeout:
			t.Fatalf("nothing was logged about %q", text)
		}
	}
}
