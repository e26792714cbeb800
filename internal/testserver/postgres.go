//go:build unix

package testserver

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Postgres starts a new PostgreSQL server, with settings such as "fsync=off". Kill
// stops it in immediate mode, which is a crash.
func Postgres(t T, settings ...string) *Process {
	t.Helper()
	dir, addr := Dir(t), FreeAddr(t)
	command := []string{"postgres", "-D", "data", "-h", "127.0.0.1", "-p", Port(addr), "-k", ""}
	for _, setting := range settings {
		command = append(command, "-c", setting)
	}
	p := newProcess(t, dir, addr, command)
	p.stop = syscall.SIGQUIT
	p.ready = func() bool {
		return p.prepare([]string{"pg_isready", "-h", "127.0.0.1", "-p", Port(addr), "-U", "postgres"}).Run() == nil
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		account, err := user.Lookup("postgres")
		must(t, err)
		uid, err := strconv.Atoi(account.Uid)
		must(t, err)
		gid, err := strconv.Atoi(account.Gid)
		must(t, err)
		must(t, os.Chown(dir, uid, gid))
		p.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	if output, err := p.prepare([]string{"initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}).CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	p.Start()
	return p
}

// PostgresURL returns the URL of the PostgreSQL server at addr.
func PostgresURL(addr string) string {
	return "postgres://postgres@" + addr + "/postgres?sslmode=disable"
}
