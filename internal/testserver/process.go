//go:build unix

package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// startTimeout is how long a server may take to become ready.
const startTimeout = 30 * time.Second

// A Process is a server that is stopped when the test ends.
type Process struct {
	Addr string

	t          T
	dir        string
	command    []string
	user       *syscall.Credential // nil for the test's own user
	stopSignal syscall.Signal
	ready      func() bool

	// Each call of Start replaces these.
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a command in dir, and waits until it listens on addr.
func Start(t T, dir, addr string, command ...string) *Process {
	t.Helper()
	p := newProcess(t, dir, addr, command)
	p.Start()
	return p
}

func newProcess(t T, dir, addr string, command []string) *Process {
	p := &Process{
		Addr:       addr,
		t:          t,
		dir:        dir,
		command:    command,
		stopSignal: syscall.SIGKILL,
		ready:      func() bool { return isListening(addr) },
	}
	t.Cleanup(p.Kill)
	return p
}

func isListening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return false
	}
	return conn.Close() == nil
}

// Start starts the process, or starts it again after Kill.
func (p *Process) Start() {
	p.t.Helper()
	output, err := os.Create(p.outputPath())
	must(p.t, err)
	cmd := p.newCmd(p.command[0], p.command[1:]...)
	cmd.Stdout = output
	cmd.Stderr = output
	must(p.t, cmd.Start())
	must(p.t, output.Close())

	exited := make(chan struct{})
	p.cmd = cmd
	p.exited = exited
	go func() {
		_ = cmd.Wait() // It ends by a signal, so there is always an error.
		close(exited)
	}()

	p.waitUntilReady()
}

func (p *Process) waitUntilReady() {
	p.t.Helper()
	deadline := time.Now().Add(startTimeout)
	for !p.ready() {
		if !p.running() || time.Now().After(deadline) {
			p.t.Fatalf("%s didn't start:\n%s", p.command[0], p.Output())
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// newCmd returns a command that runs in the server's folder, as the server's user.
func (p *Process) newCmd(program string, args ...string) *exec.Cmd {
	p.t.Helper()
	cmd := exec.Command(Find(p.t, program), args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	return cmd
}

func (p *Process) running() bool {
	if p.cmd == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Kill stops the process with no chance to save anything.
func (p *Process) Kill() {
	if !p.running() {
		return
	}
	p.Signal(syscall.SIGCONT) // A test may have frozen it.
	p.Signal(p.stopSignal)
	<-p.exited
}

// Signal sends the process a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

// Output returns what the process has printed since it was started.
func (p *Process) Output() string {
	p.t.Helper()
	output, err := os.ReadFile(p.outputPath())
	must(p.t, err)
	return string(output)
}

func (p *Process) outputPath() string {
	return filepath.Join(p.dir, "output-"+Port(p.Addr))
}
