//go:build unix

// Package testserver runs real servers on loopback for this repository's tests and
// benchmarks. A missing server fails the test: "make test" installs them.
package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A T is the part of testing.TB that a server needs.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Dir returns a temporary folder with a path short enough for a unix socket.
func Dir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ratelimit-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

var usedPorts sync.Map

// FreeAddr returns a loopback address that nothing listens on, and that it has not
// returned before.
func FreeAddr(t T) string {
	t.Helper()
	for {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		must(t, listener.Close())
		if _, used := usedPorts.LoadOrStore(listener.Addr().(*net.TCPAddr).Port, true); !used {
			return listener.Addr().String()
		}
	}
}

// Port returns the port of an address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// A Process is a server that is stopped when the test ends.
type Process struct {
	Addr string

	t       T
	dir     string
	command []string
	user    *syscall.Credential
	stop    syscall.Signal
	ready   func() bool
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs a command in dir, and waits until it listens on addr.
func Start(t T, dir, addr string, command ...string) *Process {
	t.Helper()
	p := newProcess(t, dir, addr, command)
	p.Start()
	return p
}

func newProcess(t T, dir, addr string, command []string) *Process {
	p := &Process{Addr: addr, t: t, dir: dir, command: command, stop: syscall.SIGKILL}
	p.ready = func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}
	t.Cleanup(p.Kill)
	return p
}

// Start starts the process, or starts it again after Kill.
func (p *Process) Start() {
	p.t.Helper()
	output, err := os.Create(p.outputPath())
	must(p.t, err)
	cmd, exited := p.prepare(p.command), make(chan struct{})
	cmd.Stdout, cmd.Stderr = output, output
	must(p.t, cmd.Start())
	must(p.t, output.Close())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it ends by a signal
		close(exited)
	}()
	for deadline := time.Now().Add(30 * time.Second); !p.ready(); time.Sleep(5 * time.Millisecond) {
		if !p.running() || time.Now().After(deadline) {
			p.t.Fatalf("%s didn't start:\n%s", p.command[0], p.Output())
		}
	}
}

func (p *Process) prepare(command []string) *exec.Cmd {
	p.t.Helper()
	cmd := exec.Command(Find(p.t, command[0]), command[1:]...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.user}
	return cmd
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Kill stops the process with no chance to save anything.
func (p *Process) Kill() {
	if p.running() {
		p.Signal(syscall.SIGCONT)
		p.Signal(p.stop)
		<-p.exited
	}
}

// Signal sends the process a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

func (p *Process) outputPath() string { return filepath.Join(p.dir, "output-"+Port(p.Addr)) }

// Output returns what the process has printed since it was started.
func (p *Process) Output() string {
	p.t.Helper()
	output, err := os.ReadFile(p.outputPath())
	must(p.t, err)
	return string(output)
}

// Find returns the path of a program, which Debian may keep outside a user's PATH.
func Find(t T, name string) string {
	t.Helper()
	postgres, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	for _, candidate := range append([]string{name, "/usr/sbin/" + name}, postgres...) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed; run \"make servers\"", strconv.Quote(name))
	return ""
}

// WriteFile writes a file in dir, and returns its path.
func WriteFile(t T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
